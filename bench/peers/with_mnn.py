"""MNN: a single layer's input and output stay in the backend's packed layout."""

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import _mnncengine
import _tools
import MNN
import numpy as np

from bench.peers.layer import Array, Layer
from bench.peers.onnx_model import model_of_layer
from bench.peers.peer import Way

NAME = "MNN"
PACKAGE = "mnn"


def instruction_set() -> str:
    """MNN has no query for this. It runs the widest kernels in its binary that the processor supports."""
    binary = Path(_mnncengine.__file__).read_bytes()
    built = [name for name, mark in (("AVX-512", b"_AVX512_MNN"), ("AVX2", b"_AVX_MNN")) if mark in binary]
    return f"the package has kernels up to {built[0] if built else 'NEON'}"


@contextmanager
def silence() -> Iterator[None]:
    """Drops what native code prints on standard output."""
    with Path(os.devnull).open("w") as nowhere, os.fdopen(os.dup(1)) as saved:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved.fileno(), 1)


def convert(model: bytes) -> MNN.Interpreter:
    """Calls the converter itself, because its wrapper in `MNN.tools` also uploads a usage log."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = f"{folder}/model.onnx", f"{folder}/model.mnn"
        Path(source).write_bytes(model)
        _tools.mnnconvert(
            ["", "-f", "ONNX", "--modelFile", source, "--MNNModel", target, "--keepInputFormat=0"]
        )
        return MNN.Interpreter(target)


class Session:
    def __init__(self, model: bytes, x: Array, threads: int) -> None:
        with silence():
            self.interpreter = convert(model)
            self.session = self.interpreter.createSession(
                {"backend": "CPU", "numThread": threads, "precision": "high"}
            )
        self.input = self.interpreter.getSessionInput(self.session)
        self.output = self.interpreter.getSessionOutput(self.session)
        self.x = MNN.Tensor(x.shape, MNN.Halide_Type_Float, x, MNN.Tensor_DimensionType_Caffe)
        self.y = MNN.Tensor(self.output.getShape(), MNN.Halide_Type_Float, MNN.Tensor_DimensionType_Caffe)
        self.input.copyFrom(self.x)

    def run(self) -> None:
        self.interpreter.runSession(self.session)

    def run_in_nchw(self) -> Array:
        self.input.copyFrom(self.x)
        self.run()
        self.output.copyToHostTensor(self.y)
        return np.asarray(self.y.getNumpyData())


def ways(layer: Layer, threads: int) -> Iterator[Way]:
    session = Session(model_of_layer(layer), layer.input, threads)
    yield Way("NC4HW4", session.run, session.run_in_nchw)


def whole_network(model: bytes, x: Array, threads: int) -> Way:
    session = Session(model, x, threads)
    return Way("NC4HW4", session.run_in_nchw, session.run_in_nchw)
