"""Checks an output against the definition of its layer, in f64."""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from bench.peers.layer import Array, Extents, Layer

RANDOM_PIXELS = 30


def output_pixel(layer: Layer, image: int, position: Extents) -> NDArray[np.float64]:
    """Every channel of one output pixel."""
    axes = zip(position, layer.kernel, layer.stride, layer.padding, layer.dilation, strict=True)
    taps = [at * s - p + d * np.arange(k) for at, k, s, p, d in axes]
    inside = [(tap >= 0) & (tap < n) for tap, n in zip(taps, layer.size, strict=True)]
    window = np.ix_(*(tap[keep] for tap, keep in zip(taps, inside, strict=True)))
    values = layer.input[image][:, *window].reshape(layer.channels, -1).astype(np.float64)
    if layer.kind == "conv":
        is_tap_inside = [all(tap) for tap in product(*inside)]
        weights = layer.weights.reshape(layer.filters, -1, math.prod(layer.kernel))[:, :, is_tap_inside]
        by_group = weights.reshape(layer.groups, layer.filters // layer.groups, -1)
        return np.asarray((by_group @ values.reshape(layer.groups, -1, 1)).ravel() + layer.bias)
    if layer.kind == "max":
        return np.asarray(values.max(axis=1))
    count = {"avg-include-pad": math.prod(layer.kernel), "avg-exclude-pad": values.shape[1]}[layer.kind]
    return np.asarray(values.sum(axis=1) / count)


class Reference:
    """The first output pixel, the last, and some at random."""

    def __init__(self, layer: Layer) -> None:
        self.shape = (layer.batch, layer.filters, *layer.output_size)
        limits = (layer.batch, *layer.output_size)
        drawn = np.random.default_rng(4).integers(limits, size=(RANDOM_PIXELS, len(limits)))
        self.pixels = [[0] * len(limits), [n - 1 for n in limits], *drawn.tolist()]
        self.expected = np.array([output_pixel(layer, image, tuple(at)) for image, *at in self.pixels])

    def error(self, output: Array) -> float:
        """Relative L2, or infinity if the output has the wrong number of elements."""
        if output.size != math.prod(self.shape):
            return math.inf
        got = np.array([output.reshape(self.shape)[image, :, *at] for image, *at in self.pixels])
        return float(np.linalg.norm(got - self.expected) / np.linalg.norm(self.expected))
