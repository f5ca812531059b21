"""Runs one layer under QEMU, counts its blocks, and checks its output against Arm Compute Library's."""

import hashlib
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.arm.cycles import N1, SVE_BITS, V1, Block, Core, price, read_counts, run
from bench.arm.layers import LAYERS
from bench.peers.layer import Array, Layer, normal

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache/arm-model"
PLUGIN = CACHE / "count_blocks.so"
ACL_LIBRARIES = ROOT / ".env/arm64/libarm-compute-dev/usr/lib/aarch64-linux-gnu"
# Relative L2 distance: both sides' Winograd error in f32, and else the type's unit round-off.
TOLERANCES = {"f32": 2e-5, "f16": 2**-11, "bf16": 2**-8}
F16_ARITHMETIC_TOLERANCE = 3e-3  # the library's bound
QEMU_CPUS = {
    "neon": "neoverse-n1",
    "neon86": "max,sve=off,sme=off,pauth=off",
    "sve256": f"max,sve{SVE_BITS}=on,pauth=off",
}


@dataclass(frozen=True)
class Setting:
    target: str = "neon"
    program: str = "run_winopool"
    layout: str = "nhwc"
    dtype: str = "f32"
    mode: str = "forward"
    cores: tuple[Core, ...] = (N1, V1)

    @property
    def runner(self) -> Path:
        return ROOT / f"build-{self.target}/bench/arm" / self.program


ACL = Setting(program="run_acl")
SETTINGS = {
    "acl": ACL,
    "neon": Setting(),
    "sve": Setting(target="sve256", cores=(V1,)),
    "nchw": Setting(layout="nchw"),
    "f16": Setting(dtype="f16"),
    "bf16": Setting(dtype="bf16"),
    "f16-arithmetic": Setting(target="neon86", dtype="f16", mode="f16-arithmetic"),
    "bf16-arithmetic": Setting(target="neon86", dtype="bf16", cores=(V1,)),
    "training": Setting(mode="training"),
}


@dataclass(frozen=True)
class Model:
    plan: str
    blocks: dict[Core, list[Block]]


def build_plugin() -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("count_blocks.c"), "-o", PLUGIN])


def write_operands(layer: Layer, setting: Setting, folder: Path) -> None:
    """Each is cut to bf16's precision, so that every element type sees the same numbers."""
    none = np.empty(0, np.float32)
    output_shape = (layer.batch, layer.filters, *layer.output_size)
    operands = {
        "input": np.moveaxis(layer.input, 1, -1) if setting.layout == "nhwc" else layer.input,
        "weights": layer.weights if layer.kind == "conv" else none,
        "bias": layer.bias if layer.kind == "conv" else none,
        "gradient": normal(output_shape, 5) if setting.mode == "training" else none,
    }
    for name, values in operands.items():
        (folder / name).write_bytes((values.view(np.uint32) & np.uint32(0xFFFF0000)).tobytes())


def emulate(layer: Layer, setting: Setting, folder: Path) -> None:
    """Leaves the files `blocks`, `output` and, last, `plan` in the folder."""
    write_operands(layer, setting, folder)
    qemu = [
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        "-cpu",
        QEMU_CPUS[setting.target],
        "-E",
        f"LD_LIBRARY_PATH={ACL_LIBRARIES}",
    ]
    arguments = [str(LAYERS[layer]), layer.name, setting.layout, setting.dtype, setting.mode, str(folder)]
    plan = run([*qemu, "-plugin", f"{PLUGIN},out={folder / 'blocks'}", setting.runner, *arguments])
    (folder / "plan").write_text(plan.strip())


def acl_results(layer: Layer) -> Path:
    """The peer's run is kept until the layer or a program that made it changes."""
    sources = b"".join(path.read_bytes() for path in (ACL.runner, PLUGIN, Path(__file__)))
    folder = CACHE / layer.group / layer.name / hashlib.sha256(sources + repr(layer).encode()).hexdigest()
    if not (folder / "plan").exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
        emulate(layer, ACL, folder)
    return folder


def read_output(layer: Layer, setting: Setting, folder: Path) -> Array:
    """In NHWC order. In training, the input's gradient follows it in the file, and is left out."""
    count = layer.batch * layer.filters * int(np.prod(layer.output_size))
    values = np.fromfile(folder / "output", np.float32, count)
    if setting.layout == "nhwc":
        return values
    return values.reshape(layer.batch, layer.filters, -1).swapaxes(1, 2).ravel()


def load_model(setting: Setting, folder: Path) -> Model:
    counts = read_counts(folder / "blocks")
    return Model((folder / "plan").read_text(), {core: price(counts, core) for core in setting.cores})


def model(layer: Layer, setting: Setting) -> Model:
    peer = acl_results(layer)
    if setting == ACL:
        return load_model(ACL, peer)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        emulate(layer, setting, folder)
        ours, theirs = read_output(layer, setting, folder), read_output(layer, ACL, peer)
        distance = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        sums_in_f16 = " in f16 arithmetic" in (folder / "plan").read_text()
        if not distance <= (F16_ARITHMETIC_TOLERANCE if sums_in_f16 else TOLERANCES[setting.dtype]):
            sys.exit(f"{layer.name}, {setting}: the output is {distance:.2g} from Arm Compute Library's")
        return load_model(setting, folder)
