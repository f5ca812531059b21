"""Times ResNet-18 at batch 16 on stock PyTorch and on winopool, and prints a table in Markdown."""

import argparse
import time
from collections.abc import Callable
from itertools import pairwise, product

import torch
import winopool_torch
from torch import nn

LAYOUTS = {"contiguous": torch.contiguous_format, "channels last": torch.channels_last}
TASKS = ("training step", "inference", "inference, frozen")


def normed_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            normed_conv(inputs, outputs, 3, stride), nn.ReLU(inplace=True), normed_conv(outputs, outputs, 3)
        )
        self.skip = nn.Identity() if stride == 1 else normed_conv(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.skip(x)).relu_()


def resnet18() -> nn.Module:
    stem = normed_conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    blocks = (Block(*widths) for widths in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)))
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def prepare(task: str, layout: str, ours: bool) -> Callable[[], torch.Tensor]:
    """A function that does the task once, from the same seed for everyone, and returns the logits."""
    torch.manual_seed(0)
    model = resnet18().to(memory_format=LAYOUTS[layout]).train(task == "training step")
    images = torch.randn(16, 3, 224, 224).contiguous(memory_format=LAYOUTS[layout])
    labels = torch.randint(1000, (16,))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    if task.endswith("frozen"):
        winopool_torch.freeze(model)

    def run() -> torch.Tensor:
        (winopool_torch.enable if ours else winopool_torch.disable)()
        with torch.inference_mode(not model.training):
            logits = model(images)
        if model.training:
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
        return logits.detach()

    return run


def measure(task: str, rounds: int) -> str:
    runs = {(ours, layout): prepare(task, layout, ours) for ours, layout in product((False, True), LAYOUTS)}
    for _ in range(2):  # the second step's logits show the first one's gradients
        expected, *others = (run() for run in runs.values())
        for logits in others:
            torch.testing.assert_close(logits, expected, rtol=0, atol=1e-3 * expected.std().item())
    assert not any(count.pytorch for count in winopool_torch.counts().values()), "a call fell back"
    best = dict.fromkeys(runs, float("inf"))
    for _, (key, run) in product(range(rounds), runs.items()):
        start = time.perf_counter()
        run()
        best[key] = min(best[key], 1e3 * (time.perf_counter() - start))
    stock, ours = ([best[side, layout] for layout in LAYOUTS] for side in (False, True))
    return " | ".join(f"{ms:.0f}" for ms in stock + ours) + f" | {min(stock) / min(ours):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="each time is the least of this many")
    rounds = parser.parse_args().rounds
    sides = (f"{side}, {layout}" for side, layout in product(("stock", "winopool"), LAYOUTS))
    print(f"| ms | threads | {' | '.join(sides)} | best over best |\n|---|{'--:|' * 6}")
    for task, threads in product(TASKS, (1, 2)):
        torch.set_num_threads(threads)
        print(f"| {task} | {threads} | {measure(task, rounds)} |", flush=True)


if __name__ == "__main__":
    main()
