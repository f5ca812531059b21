"""PyTorch: the operators with pre-packed weights that `torch.compile` and `torch.utils.mkldnn` lower to."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from bench.peers.layer import Array, Layer
from bench.peers.peer import Way

NAME = "PyTorch"
PACKAGE = "torch"


def instruction_set() -> str:
    return str(torch.backends.cpu.get_cpu_capability())


def to_way(plan: str, run: Callable[[], torch.Tensor]) -> Way:
    def output() -> Array:
        return np.asarray(run().to_dense().numpy())

    return Way(plan, run, output)


def channels_last(layer: Layer) -> torch.Tensor:
    layout = torch.channels_last if layer.rank == 2 else torch.channels_last_3d
    return torch.from_numpy(layer.input).clone(memory_format=layout)


def blocked(layer: Layer) -> torch.Tensor:
    """Only a convolution's output is in blocks of channels, so the input goes through an identity."""
    ones, zeros = [1] * layer.rank, [0] * layer.rank
    identity = torch.ones(layer.channels, 1, *ones).to_mkldnn()
    x = torch.from_numpy(layer.input).to_mkldnn()
    if layer.channels < 8:  # a network's first layer, for which oneDNN prefers NCHW
        return x
    return torch.mkldnn_convolution(x, identity, None, zeros, ones, ones, layer.channels)


def convolutions(layer: Layer) -> Iterator[Way]:
    weights, bias = torch.from_numpy(layer.weights), torch.from_numpy(layer.bias)
    window = (list(layer.padding), list(layer.stride), list(layer.dilation), layer.groups)
    shape = list(layer.input.shape)
    packed = torch.ops.mkldnn._reorder_convolution_weight(weights, *window, shape)
    convolve = torch.ops.mkldnn._convolution_pointwise.default
    yield to_way(
        "channels last", partial(convolve, channels_last(layer), packed, bias, *window, "none", [], "")
    )

    packed = getattr(torch._C._nn, f"mkldnn_reorder_conv{layer.rank}d_weight")(weights.to_mkldnn(), *window)
    yield to_way(
        "blocked", partial(torch.mkldnn_convolution, blocked(layer), packed, bias.to_mkldnn(), *window)
    )


def poolings(layer: Layer) -> Iterator[Way]:
    window = {"kernel_size": layer.kernel, "stride": layer.stride, "padding": layer.padding}
    if layer.kind == "max":
        pool = partial(getattr(torch, f"max_pool{layer.rank}d"), **window)
    else:
        include = layer.kind == "avg-include-pad"
        pool = partial(getattr(functional, f"avg_pool{layer.rank}d"), **window, count_include_pad=include)
    yield to_way("channels last", partial(pool, channels_last(layer)))
    yield to_way("blocked", partial(pool, blocked(layer)))
    if layer.is_global and layer.kind != "max":
        yield to_way("mean", partial(channels_last(layer).mean, tuple(range(2, 2 + layer.rank))))


def ways(layer: Layer, threads: int) -> Iterator[Way]:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    return convolutions(layer) if layer.kind == "conv" else poolings(layer)
