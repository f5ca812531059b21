"""Argmax and backward through the program."""

import numpy as np
import pytest
from running import Program, saved

GRADIENTS = "--grad-output dy.npy --grad-input dx.npy"


@pytest.mark.parametrize(("layout", "order"), [("nchw", (0, 1, 2)), ("nhwc", (0, 2, 1))])
def test_indices_and_gradient_of_max(winopool: Program, layout: str, order: tuple[int, ...]) -> None:
    x, dy = saved("x", 2, 3, 20), saved("dy", 2, 3, 5)
    np.save("x.npy", x.transpose(order))
    np.save("dy.npy", dy.transpose(order))
    winopool.run(f"pool --input x.npy --layout {layout} --kind max --kernel 4 --indices i.npy {GRADIENTS}")
    indices = x.reshape(2, 3, 5, 4).argmax(axis=3) + np.arange(0, 20, 4)
    dx = np.zeros_like(x)
    np.put_along_axis(dx, indices, dy, axis=2)
    assert np.load("i.npy").dtype == np.int64
    np.testing.assert_array_equal(np.load("i.npy").transpose(order), indices)
    np.testing.assert_array_equal(np.load("dx.npy").transpose(order), dx)


def test_gradient_of_l2(winopool: Program) -> None:
    x, dy = saved("x", 2, 3, 20), saved("dy", 2, 3, 1)
    winopool.run(f"pool --input x.npy --kind l2 --global {GRADIENTS}")
    np.testing.assert_allclose(np.load("dx.npy"), dy * x / np.linalg.norm(x, axis=2)[..., None], rtol=1e-5)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--kind l2 --indices i.npy", "max"),
        ("--kind max --grad-output dy.npy", "--grad-input"),
        ("--kind max --grad-input dx.npy", "--grad-output"),
        (f"--kind max {GRADIENTS}", "--grad-output dy.npy has shape"),
    ],
)
def test_refuses_bad_training_flags(winopool: Program, flags: str, reason: str) -> None:
    saved("dy", 1, 1, 3)
    assert reason in winopool.refusal(f"pool --shape 1,1,4 --kernel 2 --output y.npy {flags}")
