"""A convolution's gradients through the program, against NumPy in f64."""

from pathlib import Path

import numpy as np
import pytest
from running import Array, Program, saved

LAYER = "conv --input x.npy --weights w.npy"
GRADIENTS = {"dx": "--grad-input dx.npy", "dw": "--grad-weights dw.npy", "db": "--grad-bias db.npy"}
ALL = f"--grad-output dy.npy {' '.join(GRADIENTS.values())}"


def products(large: Array, w: Array, small: Array, stride: int) -> tuple[Array, Array, Array]:
    """The gradients of sum(small * conv(large, w)) by each of the three, for a padding of 1."""
    padded = np.pad(large, [(0, 0), (0, 0), (1, 1), (1, 1)])
    by_large, by_w, by_small = np.zeros_like(padded), np.zeros_like(w), np.zeros_like(small)
    rows, columns = (stride * extent for extent in small.shape[2:])
    for i, j in np.ndindex(w.shape[2:]):
        window = np.s_[:, :, i : i + rows : stride, j : j + columns : stride]
        by_large[window] += np.einsum("nohw,oi->nihw", small, w[:, :, i, j])
        by_w[:, :, i, j] = np.einsum("nohw,nihw->oi", small, padded[window])
        by_small += np.einsum("nihw,oi->nohw", padded[window], w[:, :, i, j])
    return by_large[:, :, 1:-1, 1:-1], by_w, by_small


def write_step(transposed: bool, stride: int, order: tuple[int, ...]) -> dict[str, Array]:
    """Saves operands that are exact in every type, and returns the results."""
    rng = np.random.default_rng(1)
    small_shape = (2, 5, 8 // stride + 1, 10 // stride + 1)
    large, w, small = (rng.integers(-99, 100, s) / 64 for s in [(2, 4, 9, 11), (5, 4, 3, 3), small_shape])
    by_large, dw, by_small = products(large, w, small, stride)
    x, dy, y, dx = (small, large, by_large, by_small) if transposed else (large, small, by_small, by_large)
    bias = np.arange(y.shape[1]) / 4
    for name, values in {"x": x.transpose(order), "dy": dy.transpose(order), "w": w, "b": bias}.items():
        np.save(name, values.astype(np.float32, order="C"))
    y = y + bias[:, None, None]
    return {"y": y.transpose(order), "dx": dx.transpose(order), "dw": dw, "db": dy.sum(axis=(0, 2, 3))}


def assert_close(name: str, expected: Array, tolerance: float = 1e-5) -> None:
    got = np.load(f"{name}.npy")
    assert got.shape == expected.shape
    assert np.linalg.norm(got - expected) <= tolerance * np.linalg.norm(expected), name


@pytest.mark.parametrize(("dtype", "rounding"), [("f32", 1e-5), ("f16", 2**-11), ("bf16", 2**-8)])
@pytest.mark.parametrize(("layout", "order"), [("nchw", (0, 1, 2, 3)), ("nhwc", (0, 2, 3, 1))])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("stride", "algorithm"), [(1, "winograd"), (2, "direct")])
def test_whole_step(
    winopool: Program,
    dtype: str,
    rounding: float,
    layout: str,
    order: tuple[int, ...],
    transposed: bool,
    stride: int,
    algorithm: str,
) -> None:
    expected = write_step(transposed, stride, order)
    printed = winopool.run(
        f"{LAYER} --bias b.npy --padding 1 --stride {stride} --algorithm {algorithm} --layout {layout} "
        f"--dtype {dtype} {'--transposed' * transposed} --repeat 2 --threads 2 --output y.npy {ALL}"
    )
    assert f"weight gradient: {algorithm}" in printed
    for name in ("y", "dx"):
        assert_close(name, expected[name], rounding)
    for name in ("dw", "db"):
        assert np.load(f"{name}.npy").dtype == np.float32
        assert_close(name, expected[name])


@pytest.mark.parametrize("name", GRADIENTS)
def test_each_gradient_alone(winopool: Program, name: str) -> None:
    expected = write_step(False, 1, (0, 1, 2, 3))
    winopool.run(f"{LAYER} --padding 1 --grad-output dy.npy {GRADIENTS[name]}")
    assert_close(name, expected[name])
    assert [other for other in GRADIENTS if Path(f"{other}.npy").exists()] == [name]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        *((flag, "requires --grad-output") for flag in GRADIENTS.values()),
        ("--grad-output dy.npy", "requires --grad-input, --grad-weights or --grad-bias"),
        ("--grad-output '' --grad-input dx.npy", "--grad-output needs the name of a file"),
        ("--grad-output absent.npy --grad-input dx.npy", "cannot read absent.npy"),
        ("--grad-output x.npy --grad-input dx.npy", "--grad-output x.npy has shape"),
        ("--grad-output huge.npy --grad-input dx.npy --dtype f16", "huge.npy"),
        ("--grad-output dy.npy --grad-input dx.npy --grad-bias absent/db.npy", "cannot write absent/db.npy"),
        (f"{ALL} --max-packed-bytes 1", "--max-packed-bytes is 1"),
        *(
            (f"{ALL} {flag} {value}", f"--grad-output excludes {flag}")
            for flag, value in {
                "--activation": "relu",
                "--input-activation": "relu",
                "--input-scale": "s.npy",
                "--input-shift": "s.npy",
                "--residual": "dy.npy",
                "--padding-mode": "reflect",
            }.items()
        ),
    ],
)
def test_refusals(winopool: Program, flags: str, reason: str) -> None:
    saved("x", 1, 2, 8)
    saved("w", 3, 2, 3)
    saved("s", 2)
    np.save("huge", saved("dy", 1, 3, 6) * 1e9)
    assert reason in winopool.refusal(f"{LAYER} --output y.npy {flags}")
