"""A ResNet-18 or ResNet-50 of seeded random weights, its file, and a plain f64 evaluation of it."""

import json
import struct
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Tensor = NDArray[Any]
Model = dict[str, Tensor]

CLASSES = 10
BLOCKS = {18: [2, 2, 2, 2], 50: [3, 4, 6, 3]}


def random_model(depth: int = 18) -> Model:
    random = np.random.default_rng(depth)
    model: Model = {}

    def normal(*shape: int) -> Tensor:
        return random.standard_normal(shape, dtype=np.float32)

    def add(conv: str, norm: str, outputs: int, inputs: int, kernel: int) -> None:
        model[f"{conv}.weight"] = normal(outputs, inputs, kernel, kernel) / (kernel * inputs**0.5 * 30)
        model[f"{norm}.weight"] = normal(outputs)
        model[f"{norm}.bias"] = normal(outputs) / 10
        model[f"{norm}.running_mean"] = normal(outputs) / 300
        # Small enough for epsilon to matter.
        model[f"{norm}.running_var"] = random.uniform(5e-4, 2e-3, outputs).astype(np.float32)
        model[f"{norm}.num_batches_tracked"] = np.array(7)

    add("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, blocks in enumerate(BLOCKS[depth], start=1):
        width = 32 << stage
        channels = width if depth == 18 else 4 * width
        for block in (f"layer{stage}.{i}" for i in range(blocks)):
            add(f"{block}.conv1", f"{block}.bn1", width, inputs, 3 if depth == 18 else 1)
            add(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if depth == 50:
                add(f"{block}.conv3", f"{block}.bn3", channels, width, 1)
            if inputs != channels:
                add(f"{block}.downsample.0", f"{block}.downsample.1", channels, inputs, 1)
            inputs = channels
    return model | {"fc.weight": normal(CLASSES, inputs) / 30, "fc.bias": normal(CLASSES)}


def safetensors(model: Model) -> bytes:
    """An array of uint16 holds the bits of bf16 values."""
    types = {"float16": "F16", "float32": "F32", "uint16": "BF16", "int64": "I64"}
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, values in model.items():
        start, end = end, end + values.nbytes
        entries[name] = {
            "dtype": types[values.dtype.name],
            "shape": values.shape,
            "data_offsets": [start, end],
        }
    header = json.dumps(entries).encode()
    return b"".join(
        [struct.pack("<Q", len(header)), header, *(values.tobytes() for values in model.values())]
    )


def windows(x: Tensor, kernel: int, stride: int) -> Tensor:
    """Indexed by channel, y, x and two taps, over zero padding."""
    padded = np.pad(x, [(0, 0), *[(kernel // 2, kernel // 2)] * 2])
    return sliding_window_view(padded, (kernel, kernel), axis=(1, 2))[:, ::stride, ::stride]


def logits(model: Model, image: Tensor) -> Tensor:
    def layer(x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
        weights = model[f"{conv}.weight"]
        y = np.tensordot(weights, windows(x, weights.shape[-1], stride), axes=([1, 2, 3], [0, 3, 4]))
        gain, bias, mean, variance = (
            model[f"{norm}.{part}"].astype(np.float64)[:, None, None]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        return np.asarray((y - mean) / np.sqrt(variance + 1e-5) * gain + bias)

    x = layer(image[0].astype(np.float64), "conv1", "bn1", 2).clip(0)
    x = windows(x, 3, 2).max(axis=(3, 4))  # after a ReLU, zero padding changes no maximum
    for block in (name.removesuffix(".conv1.weight") for name in model if name.endswith(".conv1.weight")):
        stride = 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1
        shortcut = x
        if f"{block}.downsample.0.weight" in model:
            shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        *strides, last = [1, stride, 1] if f"{block}.conv3.weight" in model else [stride, 1]
        for i, step in enumerate(strides, start=1):
            x = layer(x, f"{block}.conv{i}", f"{block}.bn{i}", step).clip(0)
        x = (layer(x, f"{block}.conv{i + 1}", f"{block}.bn{i + 1}", last) + shortcut).clip(0)
    return np.asarray(model["fc.weight"] @ x.mean(axis=(1, 2)) + model["fc.bias"])
