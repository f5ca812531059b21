"""A table from bench/networks in PyTorch, which gives the weights, the reference and the ONNX model."""

import csv
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn import functional

from bench.peers.layer import Array

Row = dict[str, str]
ACTIVATIONS: dict[str, Callable[..., torch.Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "clamp": functional.hardtanh,
    "leaky-relu": functional.leaky_relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "hard-swish": functional.hardswish,
    "gelu": functional.gelu,
}


def to_onnx(module: torch.nn.Module, x: torch.Tensor) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that the tracing exporter is deprecated
        torch.onnx.export(module, (x,), file, input_names=["x"], opset_version=17, dynamo=False)
    return file.getvalue()


def activate(text: str, x: torch.Tensor) -> torch.Tensor:
    name, *numbers = (text or "none").split(":")
    return ACTIVATIONS[name](x, *map(float, numbers))


def extents(row: Row, column: str, rank: int, default: str = "1") -> list[int]:
    given = [int(part) for part in (row.get(column) or default).split("x")]
    return given * (rank // len(given))


class Network(torch.nn.Module):  # type: ignore[misc]
    """Its seeded weights are scaled and centred on its input, by the rules of bench/network/weights.hpp."""

    def __init__(self, table: Path) -> None:
        super().__init__()
        with table.open(newline="") as file:
            self.first, *self.rows = csv.DictReader(file)
        size = [int(extent) for extent in self.first["kernel"].split("x")]
        self.rank = len(size)
        torch.manual_seed(1)
        self.input = torch.randn(1, int(self.first["channels"]), *size)
        self.operands: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}
        self.forward(self.input)

    def flat_weights(self) -> Array:
        """What the network benchmark's `--weights` takes."""
        flat: Array = torch.cat([part.ravel() for pair in self.operands.values() for part in pair]).numpy()
        return flat

    def models(self) -> list[tuple[bytes, Array]]:
        """With their inputs. A 1-D network also comes as one row of an image, which some peers prefer."""
        inputs = [self.input, *([self.input.unsqueeze(2)] if self.rank == 1 else [])]
        return [(to_onnx(self, x), x.numpy()) for x in inputs]

    def window(self, row: Row, x: torch.Tensor, **neutral: int) -> dict[str, list[int]]:
        """Each named column, with its neutral value for an axis that `x` has and the table lacks."""
        extra = x.ndim - 2 - self.rank
        return {key: [n] * extra + extents(row, key, self.rank, str(n)) for key, n in neutral.items()}

    def convolve(
        self, row: Row, x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        options = self.window(row, x, stride=1, padding=0, dilation=1)
        name = f"conv{x.ndim - 2}d"
        if row["op"] == "transposed":
            options |= self.window(row, x, output_padding=0)
            name = f"conv_transpose{x.ndim - 2}d"
        if x.ndim - 2 > self.rank:
            weights = weights.unsqueeze(2)
        return getattr(functional, name)(x, weights, bias, groups=int(row["groups"] or 1), **options)

    def draw(
        self, row: Row, x: torch.Tensor, residual: torch.Tensor | float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        groups, kernel = int(row["groups"] or 1), extents(row, "kernel", self.rank)
        by_group = torch.randn(groups, int(row["channels"]) // groups, x.shape[1] // groups, *kernel)

        def in_order(weights: torch.Tensor) -> torch.Tensor:
            return (
                (weights.transpose(1, 2) if row["op"] == "transposed" else weights).flatten(0, 1).contiguous()
            )

        sums = self.convolve(row, x, in_order(by_group), None)
        deviation = 0.5 if row["residual"] or row["after"] else 1
        scale = deviation * (sums[0].flatten(1).var(1, correction=0) + 1e-5).rsqrt()
        totals = sums * scale.view(-1, *[1] * self.rank) + residual
        weights = by_group * scale.view(groups, -1, 1, *[1] * self.rank)
        return in_order(weights), -totals[0].flatten(1).median(1).values

    def layer(self, row: Row, outputs: dict[str, torch.Tensor]) -> torch.Tensor:
        if row["op"] == "concat":
            return torch.cat([outputs[part] for part in row["input"].split("+")], dim=1)
        x = activate(row["before"], outputs[row["input"]])
        if row["op"] == "max":
            window = self.window(row, x, kernel=1, stride=1, padding=0, dilation=1)
            return getattr(functional, f"max_pool{x.ndim - 2}d")(x, *window.values())
        if row["id"] not in self.operands:
            self.operands[row["id"]] = self.draw(row, x, outputs.get(row["residual"], 0))
        operands = self.operands[row["id"]]
        if x.dtype == torch.float64:
            operands = operands[0].double(), operands[1].double()
        y = self.convolve(row, x, *operands)
        y = activate(row["activation"], y + outputs[row["residual"]] if row["residual"] else y)
        return y + outputs[row["after"]] if row["after"] else y

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs = {self.first["id"]: x}
        for row in self.rows:
            outputs[row["id"]] = self.layer(row, outputs)
        return outputs[self.rows[-1]["id"]]
