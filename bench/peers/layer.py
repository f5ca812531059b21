"""A layer from bench/layers, with random operands."""

import csv
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Extents = tuple[int, ...]


def normal(shape: Extents, seed: int, deviation: float = 1) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32) * np.float32(deviation)


@dataclass(frozen=True)
class Layer:
    """Has two or three spatial axes. The operands are in NCHW, and are made on first use."""

    group: str
    name: str
    kind: str  # "conv", or a kind of pooling
    batch: int
    channels: int
    filters: int
    size: Extents
    kernel: Extents
    stride: Extents = (1, 1)
    padding: Extents = (0, 0)
    dilation: Extents = (1, 1)
    groups: int = 1

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def is_global(self) -> bool:
        return self.kernel == self.size and not any(self.padding)

    @property
    def output_size(self) -> Extents:
        axes = zip(self.size, self.kernel, self.stride, self.padding, self.dilation, strict=True)
        return tuple((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes)

    @cached_property
    def input(self) -> Array:
        return normal((self.batch, self.channels, *self.size), 1)

    @cached_property
    def weights(self) -> Array:
        one_filter = (self.channels // self.groups, *self.kernel)
        return normal((self.filters, *one_filter), 2, math.prod(one_filter) ** -0.5)

    @cached_property
    def bias(self) -> Array:
        return normal((self.filters,), 3, 0.1)


def to_layer(row: dict[str, str]) -> Layer:
    rank = row["size"].count("x") + 1

    def extents(column: str, neutral: int = 1) -> Extents:
        values = tuple(map(int, row.get(column, "1").split("x")))
        # A 1-D layer becomes one row of an image, which is where the peers have their fast kernels.
        return (neutral, *values) if rank == 1 else values * (rank // len(values))

    return Layer(
        group=row["group"],
        name=row["name"],
        kind=row.get("kind", "conv"),
        batch=int(row["batch"]),
        channels=int(row["channels"]),
        filters=int(row.get("filters", row["channels"])),
        size=extents("size"),
        kernel=extents("kernel"),
        stride=extents("stride"),
        padding=extents("padding", 0),
        dilation=extents("dilation"),
        groups=int(row.get("groups", 1)),
    )


def read_layers(path: Path) -> list[Layer]:
    """Leaves out transposed layers, which only oneDNN is timed on."""
    with path.open(newline="") as file:
        return [to_layer(row) for row in csv.DictReader(file) if row.get("op") != "transposed"]
