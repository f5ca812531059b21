"""ncnn: one layer's `forward` on packed blobs, with pooled scratch memory. It takes one image at a time."""

import tempfile
from collections.abc import Iterator
from functools import cache

import ncnn
import numpy as np

from bench.peers.layer import Array, Extents, Layer
from bench.peers.peer import Way, instruction_set_by_lanes

NAME = "ncnn"
PACKAGE = "ncnn"
WINOGRAD_TILES = {"F(2,3)": 23, "F(4,3)": 43, "F(6,3)": 63}
F32_WEIGHTS_TAG = bytes(4)


def parameters(layer: Layer) -> str:
    """The layer's line in a .param file."""

    def per_axis(width_key: int, values: Extents) -> dict[int, int]:
        return {width_key + 10 * i: value for i, value in enumerate(reversed(values))}

    if layer.kind == "conv":
        operator = "Convolution" if layer.groups == 1 else "ConvolutionDepthWise"
        keys = {0: layer.filters, 5: 1, 6: layer.weights.size, 7: layer.groups}
        keys |= per_axis(2, layer.dilation) | per_axis(3, layer.stride) | per_axis(4, layer.padding)
    else:
        operator = "Pooling"
        keys = {0: layer.kind != "max", 4: layer.is_global, 5: 1, 6: layer.kind == "avg-include-pad"}
        keys |= per_axis(2, layer.stride) | per_axis(3, layer.padding)
    keys |= per_axis(1, layer.kernel)
    suffix = "3D" if layer.rank == 3 else ""
    return f"{operator}{suffix} layer 1 1 x y " + " ".join(f"{key}={value:d}" for key, value in keys.items())


def load(layer: Layer, threads: int, tile: int | None = None) -> ncnn.Net:
    net = ncnn.Net()
    net.opt.num_threads = threads
    for half in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"):
        setattr(net.opt, f"use_{half}", False)
    for other in WINOGRAD_TILES.values():
        setattr(net.opt, f"use_winograd{other}_convolution", tile in (None, other))
    # Without hints of the shapes, ncnn ignores F(6,3) on all but the narrowest layers.
    shapes = ((layer.channels, *layer.size), (layer.filters, *layer.output_size))
    x, y = (f" -23330=4,3,{shape[2]},{shape[1]},{shape[0]}" if tile else "" for shape in shapes)
    net.load_param_mem(f"7767517\n2 2\nInput x 0 1 x{x}\n{parameters(layer)}{y}\n")
    with tempfile.NamedTemporaryFile() as file:
        if layer.kind == "conv":
            file.write(F32_WEIGHTS_TAG + layer.weights.tobytes() + layer.bias.tobytes())
            file.flush()
        net.load_model(file.name)
    return net


@cache
def widest_packing() -> int:
    """How many channels ncnn puts in a block when it is free to choose."""
    net = load(Layer("", "", "conv", 1, 1, 16, (1, 1), (1, 1)), 1)
    x, y = np.zeros((1, 1, 1), np.float32), ncnn.Mat()
    net.layers()[1].forward(bottom_blob=ncnn.Mat(x), top_blob=y, opt=net.opt)
    return int(y.elempack)


def instruction_set() -> str:
    return instruction_set_by_lanes(widest_packing())


def repack(blob: ncnn.Mat, lanes: int) -> ncnn.Mat:
    packed = ncnn.Mat()
    ncnn.convert_packing(blob, packed, lanes, ncnn.Option())
    return packed


def to_way(plan: str, layer: Layer, net: ncnn.Net, inputs: list[ncnn.Mat]) -> Way:
    forward = net.layers()[1].forward
    scratch = ncnn.PoolAllocator()
    scratch.set_size_compare_ratio(0)
    options = net.opt
    options.workspace_allocator = scratch
    blobs = [(x, ncnn.Mat()) for x in inputs]

    def run(_owners: object = (net, scratch)) -> None:
        for x, y in blobs:
            # Without the keywords, the binding takes each blob for a list of blobs, and crashes.
            forward(bottom_blob=x, top_blob=y, opt=options)

    def output() -> Array:
        run()
        return np.stack([np.array(repack(y, 1)) for _, y in blobs])

    return Way(plan, run, output, calls=layer.batch)


def ways(layer: Layer, threads: int) -> Iterator[Way]:
    is_winograd = layer.kind == "conv" and (layer.kernel, layer.stride, layer.dilation) == (
        (3, 3),
        (1, 1),
        (1, 1),
    )
    tiles = WINOGRAD_TILES if is_winograd and layer.groups == 1 else {"default": None}
    for plan, tile in tiles.items():
        net = load(layer, threads, tile)
        widest = widest_packing() if net.layers()[1].support_packing else 1
        lanes = next(n for n in (16, 8, 4, 1) if n <= widest and layer.channels % n == 0)
        inputs = [repack(ncnn.Mat(image).clone(), lanes) for image in layer.input]
        yield to_way(f"{plan}, pack{lanes}", layer, net, inputs)
