"""The layers of bench/layers that are modelled."""

from dataclasses import replace
from pathlib import Path

from bench.peers.layer import Layer, read_layers

FOLDER = Path(__file__).resolve().parents[1] / "layers"
WHOLE_GROUPS = ("3x3", "2d")
# A few of each kind, small enough for QEMU.
DIRECT_GROUPS = {
    "1x1": ("resnet-1x1", "resnet-reduce", "resnet-expand", "mobilenet-expand"),
    "strided": ("resnet-stem", "resnet-downsample", "resnet-shortcut", "mobilenet-stem"),
    "depthwise": ("mobilenet-depthwise", "mobilenet-stride2", "efficientnet-5x5", "mobilenet-last"),
}


def modelled_layers() -> dict[Layer, Path]:
    """Each with the file that holds it. A direct layer's group is renamed to its kind."""
    files = {}
    for path in (FOLDER / name for name in ("conv.csv", "more.csv", "pool.csv")):
        for layer in read_layers(path):
            if layer.group in WHOLE_GROUPS and layer.batch == 1:
                files[layer] = path
            for group, names in DIRECT_GROUPS.items():
                if layer.kind == "conv" and layer.name in names:
                    files[replace(layer, group=group)] = path
    return files


LAYERS = modelled_layers()
