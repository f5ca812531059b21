"""Each flag reaches the library with the right meaning. The arithmetic itself has tests in C++."""

import json
import math
import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from running import Array, Program, saved

CONV = "conv --input x.npy --weights w.npy --output y.npy "
POOL = "pool --input x.npy --output y.npy "


def correlate(x: Array, w: Array) -> Array:
    windows = sliding_window_view(x.astype(np.float64), w.shape[2:], axis=(2, 3))
    result: Array = np.einsum("nchwij,kcij->nkhw", windows, w)
    return result


def assert_output_is(expected: Array) -> None:
    y = np.load("y.npy")
    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("padding", "rows", "columns"),
    [
        ("1", (1, 1), (1, 1)),
        ("1,2", (1, 1), (2, 2)),
        ("0,1,2,3", (0, 2), (1, 3)),
        ("same-upper", (0, 1), (1, 1)),
        ("same-lower", (1, 0), (1, 1)),
    ],
)
def test_padding(winopool: Program, padding: str, rows: tuple[int, int], columns: tuple[int, int]) -> None:
    x, w = saved("x", 1, 2, 6, 7), saved("w", 3, 2, 2, 3)
    winopool.run(CONV + f"--padding {padding}")
    assert_output_is(correlate(np.pad(x, [(0, 0), (0, 0), rows, columns]), w))


def test_stride_dilation_groups_and_bias(winopool: Program) -> None:
    x, w, b = saved("x", 2, 4, 9, 8), saved("w", 6, 2, 2, 2), saved("b", 6)
    winopool.run(CONV + "--stride 2,1 --dilation 1,2 --groups 2 --bias b.npy --threads 2 --repeat 3")
    dilated = np.insert(w, 1, 0, axis=3)
    y = np.concatenate([correlate(x[:, :2], dilated[:3]), correlate(x[:, 2:], dilated[3:])], axis=1)
    assert_output_is(y[:, :, ::2] + b[:, None, None])


@pytest.mark.parametrize("after", [False, True])
def test_residual_in_nhwc(winopool: Program, after: bool) -> None:
    x, w, r = saved("x", 1, 6, 7, 2), saved("w", 3, 2, 3, 3), saved("r", 1, 4, 5, 3)
    flags = "--layout nhwc --activation relu --residual r.npy --residual-scale 0.5"
    winopool.run(CONV + flags + " --residual-after-activation" * after)
    y = np.moveaxis(correlate(np.moveaxis(x, 3, 1), w), 1, 3)
    assert_output_is(np.maximum(y, 0) + r / 2 if after else np.maximum(y + r / 2, 0))


@pytest.mark.parametrize(
    ("mode", "in_numpy"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_padding_mode(winopool: Program, mode: str, in_numpy: Literal["reflect", "edge", "wrap"]) -> None:
    x, w = saved("x", 1, 2, 6, 7), saved("w", 3, 2, 3, 3)
    winopool.run(CONV + f"--padding 1,2 --padding-mode {mode}")
    assert_output_is(correlate(np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)], in_numpy), w))


@pytest.mark.parametrize("shape", [(3,), (1, 3), (2, 3), (3, 1, 1), (2, 3, 1, 1)])
def test_operations_on_the_input(winopool: Program, shape: tuple[int, ...]) -> None:
    x, w, slopes = saved("x", 2, 3, 6, 7), saved("w", 4, 3, 3, 3), saved("slopes", 3, 1, 1)
    scale, shift = saved("s", *shape), saved("t", 3, 1, 1)
    flags = "--input-scale s.npy --input-shift t.npy --input-activation prelu:slopes.npy"
    winopool.run(CONV + f"--padding 1 {flags}")
    x = x * scale.reshape(-1, 3, 1, 1) + shift
    assert_output_is(correlate(np.pad(np.where(x < 0, slopes * x, x), [(0, 0), (0, 0), (1, 1), (1, 1)]), w))


def test_f16_arithmetic(winopool: Program) -> None:
    x, w = saved("x", 1, 64, 6, 7).astype(np.float16), saved("w", 32, 64, 1, 1)
    np.save("x", x)
    assert "arithmetic" not in winopool.run(CONV)
    bound = 3e-3 if " in f16 arithmetic" in winopool.run(CONV + "--f16-arithmetic") else 2**-11
    expected = correlate(x, w)
    assert np.linalg.norm(np.load("y.npy") - expected) <= bound * np.linalg.norm(expected)


@pytest.mark.parametrize("flags", ["", "--dtype bf16", "--dtype f16 --grad-output x.npy --grad-input dx.npy"])
def test_f16_arithmetic_is_only_for_f16_inference(winopool: Program, flags: str) -> None:
    saved("x", 1, 2, 6, 7)
    saved("w", 2, 2, 1, 1)
    assert "--f16-arithmetic" in winopool.refusal(CONV + f"--f16-arithmetic {flags}")


@pytest.mark.parametrize("excess", [0, 2**-12])
def test_weights_become_bf16_only_if_all_are_exact(winopool: Program, excess: float) -> None:
    w = np.ones((32, 64, 1, 1), np.float32)
    w[:, ::2] = -1  # so that the excess is all that is left of a sum
    w[-1, -1] += excess
    np.save("w", w)
    np.save("x", np.ones((1, 64, 6, 7), np.float32))
    report = winopool.run(CONV + "--dtype bf16")
    assert not (excess and "bf16 arithmetic" in report)
    np.testing.assert_array_equal(np.load("y.npy"), correlate(np.load("x.npy"), w))


def test_transposed(winopool: Program) -> None:
    x, w, b = saved("x", 2, 4, 5, 6), saved("w", 4, 3, 3, 3), saved("b", 6)
    winopool.run(CONV + "--transposed --stride 2 --padding 1 --output-padding 1,0 --groups 2 --bias b.npy")
    y = np.zeros((2, 2, 3, 11, 13))
    for i, j in np.ndindex(3, 3):
        taps = w[:, :, i, j].reshape(2, 2, 3)
        y[..., i : i + 9 : 2, j : j + 11 : 2] += np.einsum("ngchw,gck->ngkhw", x.reshape(2, 2, 2, 5, 6), taps)
    assert_output_is(y.reshape(2, 6, 11, 13)[:, :, 1:, 1:-1] + b[:, None, None])


def test_random_transposed_filters_count_all_groups(winopool: Program) -> None:
    winopool.run(
        "conv --shape 1,4,5 --transposed --filters 6 --groups 2 --kernel 2 --stride 2 --output y.npy"
    )
    assert np.load("y.npy").shape == (1, 6, 10)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output-padding 1", "requires --transposed"),
        ("--transposed --stride 2 --output-padding 2", "output_padding is 2"),
        ("--transposed --padding-mode reflect", "only zeros"),
        ("--transposed --padding 4", "crops all"),
        ("--padding-mode mirror", "--padding-mode is 'mirror'"),
        ("--padding-mode reflect --padding 6", "allows 5 at most"),
        ("--input-activation swish", "--input-activation is 'swish'"),
        ("--activation swish", "gelu, prelu:FILE"),
        ("--input-activation prelu:s.npy", "3 input channels"),
        ("--input-scale s.npy", "--input-scale s.npy must have shape (3,) or (2, 3)"),
        ("--input-shift s.npy", "--input-shift s.npy must have shape"),
    ],
)
def test_refusals_of_padding_and_input_flags(winopool: Program, flags: str, message: str) -> None:
    saved("x", 2, 3, 6, 7)
    saved("w", 3, 3, 3, 3)
    saved("s", 3, 2)
    assert message in winopool.refusal(CONV + flags)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "leaky-relu:0.1": lambda y: np.where(y < 0, 0.1 * y, y),
    "prelu:slopes.npy": lambda y: np.where(y < 0, np.load("slopes.npy") * y, y),
    "clamp:-1:2": lambda y: np.clip(y, -1, 2),
    "sigmoid": lambda y: 1 / (1 + np.exp(-y)),
    "tanh": np.tanh,
    "silu": lambda y: y / (1 + np.exp(-y)),
    "hard-swish": lambda y: y * np.clip(y + 3, 0, 6) / 6,
    "gelu": lambda y: y / 2 * (1 + np.vectorize(math.erf)(y / math.sqrt(2))),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(winopool: Program, name: str) -> None:
    x, w = saved("x", 1, 2, 6, 7), saved("w", 3, 2, 3, 3)
    saved("slopes", 3, 1, 1)
    winopool.run(CONV + f"--activation {name}")
    assert_output_is(ACTIVATIONS[name](correlate(x, w)))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--kind max --kernel 2", [4, 12]),
        ("--kind max --kernel 2 --ceil", [4, 12, 6]),
        ("--kind max --kernel 2 --stride 1 --dilation 3", [12, 6]),
        ("--kind l2 --kernel 2", [5, 13]),
        ("--kind avg-include-pad --kernel 2 --padding 1,0", [1.5, 4.5, 9]),
        ("--kind avg-exclude-pad --kernel 2 --padding 1,0", [3, 4.5, 9]),
        ("--kind avg-exclude-pad --global", [6]),
        ("--kind max --adaptive 2", [5, 12]),
    ],
)
def test_pooling(winopool: Program, flags: str, expected: list[float]) -> None:
    np.save("x.npy", [[[3, 4, 5, 12, 6]]])
    winopool.run(POOL + flags)
    assert_output_is(np.array([[expected]]))


def test_random_data_is_seeded_and_its_shape_is_channels_first(winopool: Program) -> None:
    command = "conv --shape 2,4,6,7,8 --filters 6 --groups 2 --kernel 3 --layout nhwc --dtype f16 --output "
    winopool.run(command + "a.npy")
    winopool.run(command + "b.npy")
    a = np.load("a.npy")
    assert (a.shape, a.dtype) == ((2, 4, 5, 6, 6), np.float16)
    assert 0.5 < a.astype(np.float32).std() < 2
    np.testing.assert_array_equal(a, np.load("b.npy"))


def test_json_reports_the_forced_plan(winopool: Program) -> None:
    command = "conv --shape 1,16,12,12 --filters 16 --kernel 3,3 --json --algorithm "
    reports = [
        json.loads(winopool.run(command + rest))
        for rest in ("direct", "winograd --tile 2", "winograd --tile 4")
    ]
    assert all(set(report) == {"setup_ms", "run_ms", "plan", "workspace_bytes"} for report in reports)
    assert ["winograd" in report["plan"].lower() for report in reports] == [False, True, True]
    assert reports[1]["plan"] != reports[2]["plan"]


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("", "subcommand"),
        (CONV + "--shape 1,2,6,7", "--shape"),
        (CONV + "--padding 1,2,3", "--padding"),
        (CONV + "--padding=-1", "padding"),
        (CONV + "--stride 1.5", "--stride"),
        (CONV + "--dilation 1,1,1,1", "--dilation"),
        (CONV + "--threads 0", "--threads"),
        (CONV + "--activation clamp:0", "--activation"),
        (CONV + "--algorithm fft", "algorithm"),
        (CONV + "--algorithm winograd --stride 3", "stride"),
        (CONV + "--bias x.npy", "bias"),
        (CONV + "--residual x.npy", "residual"),
        (CONV + "--residual x.npy --residual-scale 1e39", "--residual-scale"),
        (CONV + "--max-packed-bytes 1", "--max-packed-bytes is 1"),
        (POOL + "--kind l2 --kernel 2 --indices i.npy", "--indices is for max"),
        (f"pool --shape 1,1,{2**16},{2**16} --kind max --global --indices i.npy", "--indices"),
        (CONV + "--layout nhwc", "channel"),
        ("conv --shape 1,3,8,8 --filters 4", "--kernel"),
        ("conv --shape 1,3,8,8 --filters 4 --kernel 3 --groups 2", "--groups"),
        (f"pool --shape 1,{2**40},{2**40} --kind max --global", "too large"),
        (POOL + "--kernel 2", "--kind"),
        (POOL + "--kernel 2 --kind avg", "avg-include-pad"),
        (POOL + "--kind max", "--kernel"),
        (POOL + "--kind max --global --stride 2", "--stride"),
    ],
)
def test_refusal_names_the_mistake(winopool: Program, command: str, word: str) -> None:
    saved("x", 1, 2, 6, 7)
    saved("w", 3, 2, 3, 3)
    message = winopool.refusal(command)
    assert word in message
    assert not re.search("[a-z]_[a-z]|argmax", message)  # the library's names


BATCH, ORDER = "lacks a batch axis", "order, while --layout is"


@pytest.mark.parametrize(
    ("command", "shape", "causes"),
    [
        (CONV, (2, 6, 7), [BATCH]),
        (CONV + "--padding 1,2", (2, 6, 7), [BATCH]),
        (CONV + "--layout nhwc", (6, 7, 2), [BATCH]),
        (CONV, (1, 6, 7, 2), [ORDER]),
        (CONV + "--layout nhwc", (1, 2, 6, 7), [ORDER]),
        (CONV, (6, 7, 2), [BATCH, ORDER]),
        (CONV, (1, 5, 6, 7), []),
        ("conv --shape 1,2,6,7 --weights w.npy --residual x.npy", (3, 4, 5), [BATCH]),
        ("conv --shape 1,2,6,7 --weights w.npy --residual x.npy", (1, 4, 5, 3), [ORDER]),
        ("conv --input x.npy --filters 64 --kernel 3 --max-packed-bytes 100000", (1, 64, 8, 8), []),
        (POOL + "--kind max --kernel 2,2", (2, 6, 7), [BATCH]),
        (POOL + "--kind max --kernel 2", (6, 7), [BATCH]),
        (POOL + "--kind max --kernel 4", (1, 6, 7, 3), [ORDER]),
    ],
)
def test_refusal_names_the_likely_cause(
    winopool: Program, command: str, shape: tuple[int, ...], causes: list[str]
) -> None:
    saved("x", *shape)
    saved("w", 3, 2, 3, 3)
    message = winopool.refusal(command)
    assert [cause for cause in (BATCH, ORDER) if cause in message] == causes
    assert "typical_input" not in message


def test_recipe_for_lp_pool_with_ceil_mode(winopool: Program) -> None:
    """PyTorch scales each window's mean square by the kernel's area, even where the window overhangs."""
    x = saved("x", 1, 1, 8, 5)
    np.save("x.npy", x**2)
    winopool.run(POOL + "--kind avg-exclude-pad --kernel 3,2 --ceil")
    expected = [
        [np.sqrt(6 * np.mean(x[0, 0, i : i + 3, j : j + 2] ** 2)) for j in (0, 2, 4)] for i in (0, 3, 6)
    ]
    np.testing.assert_allclose(np.sqrt(6 * np.load("y.npy")[0, 0]), expected, rtol=1e-5)
