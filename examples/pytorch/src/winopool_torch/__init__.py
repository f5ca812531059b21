"""Runs PyTorch's CPU convolutions and poolings on winopool, forward and backward."""

import weakref
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

torch.ops.load_library(next(Path(__file__).parent.glob("_kernels.*")))

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_thaws: "weakref.WeakKeyDictionary[nn.Module, weakref.finalize[..., nn.Module]]" = weakref.WeakKeyDictionary()


class Count(NamedTuple):
    """How many calls each library ran."""

    winopool: int
    pytorch: int


def enable() -> None:
    """Takes over in every thread, until `disable`. Call neither while another thread runs PyTorch."""
    torch.ops.winopool.enable()


def disable() -> None:
    """Puts PyTorch's own kernels back."""
    torch.ops.winopool.disable()


def counts(*, reset: bool = False) -> dict[str, Count]:
    """Where calls went while winopool was enabled, since the last reset."""
    values = torch.ops.winopool.counts(reset)
    names = ("convolution", "convolution_backward", "pooling", "pooling_backward")
    return {name: Count(*values[2 * i : 2 * i + 2]) for i, name in enumerate(names)}


def freeze(model: nn.Module) -> None:
    """Promises that the convolutions' parameters will not change until `thaw`, so each is packed once."""
    thaw(model)
    for layer in model.modules():
        if isinstance(layer, _CONVOLUTIONS):
            weight = layer.weight
            torch.ops.winopool.freeze(weight)
            _thaws[layer] = weakref.finalize(layer, torch.ops.winopool.thaw, weight)


def thaw(model: nn.Module) -> None:
    """Frees the packed weights, as deleting the model does, and packs at each call again."""
    for layer in model.modules():
        if layer in _thaws:
            _thaws.pop(layer)()
