"""A ResNet-18 of seeded random weights, its file, and a plain f64 evaluation of it."""

import json
import struct
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Tensor = NDArray[Any]
Model = dict[str, Tensor]

CLASSES = 10


def random_model() -> Model:
    random = np.random.default_rng(18)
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
    for stage, channels in enumerate([64, 128, 256, 512], start=1):
        for block in f"layer{stage}.0", f"layer{stage}.1":
            add(f"{block}.conv1", f"{block}.bn1", channels, inputs, 3)
            add(f"{block}.conv2", f"{block}.bn2", channels, channels, 3)
            if inputs != channels:
                add(f"{block}.downsample.0", f"{block}.downsample.1", channels, inputs, 1)
            inputs = channels
    return model | {"fc.weight": normal(CLASSES, 512) / 30, "fc.bias": normal(CLASSES)}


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
    for block in (f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in model else 1
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        hidden = layer(x, f"{block}.conv1", f"{block}.bn1", stride).clip(0)
        x = (layer(hidden, f"{block}.conv2", f"{block}.bn2", 1) + shortcut).clip(0)
    return np.asarray(model["fc.weight"] @ x.mean(axis=(1, 2)) + model["fc.bias"])
