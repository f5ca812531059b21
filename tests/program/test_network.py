"""The network benchmark computes what its table says, whichever buffers it reuses."""

import csv
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from running import Array, Program, saved

HEADER = "id,op,input,channels,kernel,stride,padding,dilation,groups,before,activation,residual,after\n"
TABLES = Path(__file__).parents[2] / "bench/networks"
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky-relu:0.1": lambda x: np.where(x < 0, 0.1 * x, x),
    "tanh": np.tanh,
}
SMALL = HEADER + "0,input,,3,8x8,,,,,,,,\n1,conv,0,4,3,1,1,1,1,,relu,,\n"
U_NET = f"""{HEADER}0,input,,3,12x10,,,,,,,,
1,conv,0,8,3,1,1,1,1,,relu,,
2,max,1,8,2,2,0,,,,,,
3,conv,2,6,3,1,2,2,2,,relu,,
4,transposed,3,4,4,2,1,1,2,leaky-relu:0.1,,,
5,concat,1+4,12,,,,,,,,,
6,concat,5+0,15,,,,,,,,,
7,conv,6,12,3,1,1,1,1,,tanh,5,
"""


@pytest.fixture(scope="session")
def network() -> Program:
    return Program(Path(os.environ["NETWORK"]).resolve())


def taps(row: dict[str, str], size: NDArray[np.int_]) -> Iterator[tuple[Any, Any]]:
    """Each position in the kernel, with the slices that `size` windows read at it."""
    stride, dilation = int(row["stride"]), int(row["dilation"] or 1)
    for tap in np.ndindex(*[int(row["kernel"])] * len(size)):
        starts = np.multiply(tap, dilation)
        slices = [slice(t, t + (n - 1) * stride + 1, stride) for t, n in zip(starts, size, strict=True)]
        yield (..., *tap), (..., *slices)


def layer(row: dict[str, str], x: Array, draw: Callable[..., Array]) -> Array:
    """A convolution or pooling of channels-first data, in f64. `draw` gives the next weights."""
    kernel, stride, padding, outputs = (int(row[key]) for key in ("kernel", "stride", "padding", "channels"))
    groups, size = int(row["groups"] or 1), np.array(x.shape[1:])
    span = int(row["dilation"] or 1) * (kernel - 1) + 1
    kernels, widths = [kernel] * len(size), [(0, 0)] + [(padding, padding)] * len(size)
    windows = taps(row, (size + 2 * padding - span) // stride + 1)
    if row["op"] == "max":
        x = np.pad(x, widths, constant_values=-np.inf)
        return np.asarray(np.max([x[at] for _, at in windows], axis=0))
    x = x.reshape(groups, -1, *size)
    if row["op"] == "conv":
        w, x = draw(groups, outputs // groups, x.shape[1], *kernels), np.pad(x, [(0, 0), *widths])
        y = np.sum([np.einsum("goi,gi...->go...", w[tap], x[at]) for tap, at in windows], axis=0)
    else:
        w = draw(groups, x.shape[1], outputs // groups, *kernels)
        y = np.zeros((groups, outputs // groups, *((size - 1) * stride + span)))
        for tap, at in taps(row, size):
            y[at] += np.einsum("gio,gi...->go...", w[tap], x)
        y = y[tuple([slice(None)] * 2 + [slice(padding, n - padding) for n in y.shape[2:]])]
    return np.asarray(y.reshape(outputs, *y.shape[2:]) + draw(outputs, *[1] * len(size)))


def prepare(table: str) -> Array:
    """Writes the table, an input and weights, and returns the output that they should give."""
    first, *rows = csv.DictReader(table.splitlines())
    x = saved("x", 1, int(first["channels"]), *map(int, first["kernel"].split("x")))
    values, parameters, random = {"0": x[0].astype(np.float64)}, [], np.random.default_rng(0)

    def draw(*shape: int) -> Array:
        parameters.append(0.2 * random.standard_normal(shape, dtype=np.float32))
        return parameters[-1].astype(np.float64)

    for row in rows:
        y = np.concatenate([values[source] for source in row["input"].split("+")])
        if row["op"] != "concat":
            y = layer(row, ACTIVATIONS[row["before"]](y), draw)
        y = ACTIVATIONS[row["activation"]](y + values.get(row["residual"], 0)) + values.get(row["after"], 0)
        values[row["id"]] = y
    np.save("w", np.concatenate([part.ravel() for part in parameters]))
    Path("net.csv").write_text(table)
    return y[None]


def assert_gives(network: Program, want: Array, flags: str = "") -> str:
    printed = network.run(f"net.csv --input x.npy --weights w.npy --output y.npy --repeat 2 {flags}")
    got = np.load("y.npy")
    assert got.shape == want.shape
    assert np.linalg.norm(got - want) < 2e-5 * np.linalg.norm(want)
    return printed


def random_table(seed: int) -> str:
    """Layers of one size, which read, add and join any earlier rows."""
    random = np.random.default_rng(seed)
    lines, channels = [f"0,input,,4,{('40', '9x7', '3x4x5')[seed % 3]},,,,,,,,"], [4]
    joined: set[int] = set()
    for row in range(1, 14):
        free = [other for other in range(row) if other not in joined]
        if row > 2 and len(free) > 1 and random.random() < 0.15:
            parts = random.choice(free, 2, replace=False)
            joined |= set(parts)
            channels.append(sum(channels[part] for part in parts))
            lines.append(f"{row},concat,{parts[0]}+{parts[1]},{channels[-1]},,,,,,,,,")
            continue
        width = int(random.choice(channels))
        alike = [other for other in range(row) if channels[other] == width]
        residual, after = (random.choice(alike) if random.random() < 0.5 else "" for _ in range(2))
        source, op = random.integers(max(row - 2, 0), row), random.choice(["conv", "transposed"])
        before, activation = random.choice(list(ACTIVATIONS), 2)
        lines.append(f"{row},{op},{source},{width},3,1,1,1,1,{before},{activation},{residual},{after}")
        channels.append(width)
    return HEADER + "\n".join(lines)


@pytest.mark.parametrize("flags", ["", "--threads 2 --no-hints", "--compact"])
def test_u_net(network: Program, flags: str) -> None:
    totals = json.loads(assert_gives(network, prepare(U_NET), f"--json {flags}"))
    assert set(totals) == {"run_ms", "setup_ms", "packed_bytes", "weight_bytes"}
    assert totals["weight_bytes"] == np.load("w.npy").nbytes


@pytest.mark.parametrize("seed", range(30))
def test_no_buffer_is_reused_too_soon(network: Program, seed: int) -> None:
    assert_gives(network, prepare(random_table(seed)))


def test_layers_lists_what_computes(network: Program) -> None:
    lines = assert_gives(network, prepare(U_NET), "--layers").splitlines()
    assert [line.split()[:4] for line in lines[1:-1]] == [
        ["1", "conv", "3>8", "12x10"],
        ["2", "max", "8>8", "6x5"],
        ["3", "conv", "8>6", "6x5"],
        ["4", "transposed", "6>4", "12x10"],
        ["7", "conv", "15>12", "12x10"],
    ]


def test_random_weights_keep_activations_steady(network: Program) -> None:
    rows = [f"{row},conv,{row - 1},16,3,1,1,1,1,,relu,{row - 2 if row % 2 else ''}," for row in range(2, 40)]
    Path("net.csv").write_text(SMALL.replace(",4,", ",16,").replace("8x8", "24x24") + "\n".join(rows))
    network.run("net.csv --output y.npy --repeat 1")
    y = np.load("y.npy")
    assert 0.4 < np.mean(y == 0) < 0.6
    assert 0.4 < y.std() < 1.5


@pytest.mark.parametrize("table", sorted(TABLES.glob("*.csv")), ids=lambda table: table.stem)
def test_the_project_s_tables_are_valid(network: Program, table: Path) -> None:
    saved("w", 1)
    assert "w.npy: it has shape (1), but the table needs" in network.refusal(f"'{table}' --weights w.npy")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("2,dense,1,4,3,1,1,1,1,,,,", "op is 'dense'"),
        ("2,conv,3,4,3,1,1,1,1,,,,", "input is '3', but no earlier row"),
        ("2,conv,1,4,3,1,1,1,1,,,2,", "residual is '2', but no earlier row"),
        ("1,conv,1,4,3,1,1,1,1,,,,", "an earlier row has id 1"),
        ("2,conv,1,4,3,2,1,1,1,,,,1", "after has shape (batch 1, 4 channels, 8x8)"),
        ("2,conv,1,4,3,1,1,1,3,,,,", "groups must divide"),
        ("2,conv,1,4,3,1,1,1,1,,mish,,", "activation is 'mish'"),
        ("2,conv,0+1,4,3,1,1,1,1,,,,", "only a concatenation"),
        ("2,transposed,1,4,3,0,1,1,1,,,,", "stride"),
        ("2,max,1,4,2,2,0,,,,relu,,", "only a convolution can have 'activation'"),
        ("2,concat,0+1,8,,,,,,,,,", "channels is 8, but its input gives 7"),
        ("2,concat,1+1,8,,,,,,,,,", "row 1 is already part of a concatenation"),
        ("2,input,,3,8x8,,,,,,,,", "the first row, and no other"),
        ("2,conv,1,4", "it has 4 field(s), but the header has 13"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(network: Program, row: str, reason: str) -> None:
    Path("net.csv").write_text(f"{SMALL}\n{row}\n")
    assert f"net.csv, line 5: {reason}" in network.refusal("net.csv --output y.npy")


def test_arrays_of_the_wrong_size_are_refused(network: Program) -> None:
    Path("net.csv").write_text(SMALL)
    saved("w", 111)
    saved("x", 1, 8, 8, 3)
    assert "(111), but the table needs (112)" in network.refusal("net.csv --weights w.npy --output y.npy")
    assert "but the table needs (1, 3, 8, 8)" in network.refusal("net.csv --input x.npy --output y.npy")
