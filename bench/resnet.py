"""Checks the ResNet-18 example's logits against PyTorch's, then times it beside PyTorch and ONNX Runtime."""

import argparse
import io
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
import onnxruntime as ort
import timm
import torch
from numpy.typing import NDArray
from torch.jit._freeze import freeze, optimize_for_inference
from torch.jit._trace import trace

Array = NDArray[np.float32]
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


def onnx_runtime(model: torch.nn.Module, x: torch.Tensor, threads: int) -> Run:
    file = io.BytesIO()
    torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x.numpy()})[0]


def peers(load: Callable[[], torch.nn.Module], x: torch.Tensor, threads: int) -> dict[str, Run]:
    torch.set_num_threads(threads)
    last = {"memory_format": torch.channels_last}
    return {
        "PyTorch, frozen, channels last": torchscript(load().to(**last), x.to(**last), blocked=False),
        "PyTorch, optimize_for_inference": torchscript(load(), x, blocked=True),
        "PyTorch, torch.compile": inductor(load().to(**last), x.to(**last)),
        "ONNX Runtime": onnx_runtime(load(), x, threads),
    }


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


def compare(flags: argparse.Namespace, folder: Path) -> None:
    example = [flags.example, flags.model, flags.image, f"--threads={flags.threads}"]
    run_example([*example, f"--save-input={folder}/x.npy", f"--save-logits={folder}/logits.npy"])
    x = torch.from_numpy(np.load(folder / "x.npy"))

    def load() -> torch.nn.Module:
        return timm.create_model("resnet18", checkpoint_path=flags.model).eval()

    runs = peers(load, x, flags.threads)
    logits = {"winopool": np.load(folder / "logits.npy")} | {name: run() for name, run in runs.items()}
    expected = load()(x).numpy()
    errors = {name: np.linalg.norm(y - expected) / np.linalg.norm(expected) for name, y in logits.items()}
    if not all(error <= ALLOWED_ERROR for error in errors.values()):
        raise SystemExit(f"logits differ from eager PyTorch's: {errors}")

    turns: dict[str, Callable[[], float]] = {name: partial(run_peer, run) for name, run in runs.items()}
    turns["winopool"] = partial(run_example, [*example, f"--repeat={RUNS_PER_TURN}"])
    times = time_in_turns(turns, flags.rounds)
    print(f"| threads: {flags.threads} | ms | times winopool's | logits' error |\n|---|--:|--:|--:|")
    for name, ms in times.items():
        print(f"| {name} | {ms:.1f} | {ms / times['winopool']:.2f} | {errors[name]:.1e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="the built example, such as build/examples/resnet")
    parser.add_argument("model", help="model.safetensors of timm/resnet18.a1_in1k")
    parser.add_argument("image", help="a photo")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")  # that TorchScript is deprecated
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        compare(flags, Path(folder))


if __name__ == "__main__":
    main()
