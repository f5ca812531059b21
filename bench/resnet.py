"""Checks the ResNet example's logits, then times it beside PyTorch, ONNX Runtime and OpenVINO."""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from torch.jit._freeze import freeze, optimize_for_inference
from torch.jit._trace import trace

from bench.peers import with_onnxruntime, with_openvino
from bench.peers.layer import Array
from bench.peers.network import to_onnx
from bench.report.machine import hardware
from bench.report.tables import table, threads_in_words

Run = Callable[[], Array]

ALLOWED_ERROR = 1e-4
RUNS_PER_TURN = 11
PAUSE_SECONDS = 0.1  # for the last contender's threads to stop spinning


def torchscript(model: torch.nn.Module, x: torch.Tensor, blocked: bool) -> Run:
    """Freezing folds batch norm. Optimising then moves the graph into oneDNN's blocked layouts.

    TorchScript has left PyTorch's public API, but is still as fast as `torch.compile`.
    """
    frozen = freeze(trace(model, x))
    module = optimize_for_inference(frozen) if blocked else frozen
    return lambda: module(x).numpy()


def inductor(model: torch.nn.Module, x: torch.Tensor) -> Run:
    """Folds batch norm, packs the weights, and fuses each ReLU and residual into its convolution."""
    torch.compiler.reset()
    module = torch.compile(model, options={"freezing": True, "cpp_wrapper": True})
    return lambda: module(x).numpy()


def architecture(path: str) -> str:
    return "resnet50" if "layer1.0.conv3.weight" in timm.models.load_state_dict(path) else "resnet18"


def load(path: str) -> torch.nn.Module:
    return timm.create_model(architecture(path), checkpoint_path=path).eval()


def peers(path: str, x: torch.Tensor, threads: int, with_inductor: bool) -> dict[str, Run]:
    torch.set_num_threads(threads)
    last = {"memory_format": torch.channels_last}
    model = to_onnx(load(path), x)
    runs = {
        with_onnxruntime.NAME: with_onnxruntime.whole_network(model, x.numpy(), threads).output,
        with_openvino.NAME: with_openvino.whole_network(model, x.numpy(), threads).output,
        "PyTorch, frozen, channels last": torchscript(load(path).to(**last), x.to(**last), blocked=False),
        "PyTorch, `optimize_for_inference`": torchscript(load(path), x, blocked=True),
    }
    if with_inductor:
        runs["PyTorch, `torch.compile`"] = inductor(load(path).to(**last), x.to(**last))
    return runs


def run_example(command: list[str]) -> float:
    """The milliseconds that the example reports for the whole network."""
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(re.findall(r"^total +(\S+) ms", output, re.MULTILINE)[0])


def run_peer(run: Run) -> float:
    samples = []
    for _ in range(RUNS_PER_TURN):
        start = time.perf_counter()
        run()
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples)


def time_in_turns(turns: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name, turn in turns.items():
            time.sleep(PAUSE_SECONDS)
            samples[name].append(turn())
    return {name: statistics.median(times) for name, times in samples.items()}


def compare(flags: argparse.Namespace, path: str, threads: int, folder: Path) -> dict[str, str]:
    """Each contender's milliseconds and error."""
    example = [flags.example, path, flags.image, f"--threads={threads}"]
    run_example([*example, f"--save-input={folder}/x.npy", f"--save-logits={folder}/logits.npy"])
    x = torch.from_numpy(np.load(folder / "x.npy"))

    runs = peers(path, x, threads, flags.compile)
    logits = {"winopool": np.load(folder / "logits.npy")} | {name: run() for name, run in runs.items()}
    expected = load(path)(x).numpy()
    errors = {name: np.linalg.norm(y - expected) / np.linalg.norm(expected) for name, y in logits.items()}
    if not all(error <= ALLOWED_ERROR for error in errors.values()):
        raise SystemExit(f"logits differ from eager PyTorch's: {errors}")

    turns: dict[str, Callable[[], float]] = {name: partial(run_peer, run) for name, run in runs.items()}
    turns["winopool"] = partial(run_example, [*example, f"--repeat={RUNS_PER_TURN}"])
    times = time_in_turns(turns, flags.rounds)
    return {name: f"{times[name]:.1f} ({error:.0e})" for name, error in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="the built example, such as build/examples/resnet")
    parser.add_argument("image", help="a photo")
    parser.add_argument("models", nargs="+", help="model.safetensors of timm's resnet18 or resnet50")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--compile", action="store_true", help="also time torch.compile, which takes minutes")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")  # that TorchScript is deprecated
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        columns = {
            f"{architecture(path)}, {threads_in_words(str(threads))}": compare(
                flags, path, threads, Path(folder)
            )
            for path in flags.models
            for threads in flags.threads
        }
    names = next(iter(columns.values()))
    print(f"Measured on {hardware()}.\n")
    print(
        table(
            ["ms (error)", *columns], ([name, *(cells[name] for cells in columns.values())] for name in names)
        )
    )


if __name__ == "__main__":
    main()
