"""MNN: a session of one operator, whose input and output stay in the backend's packed layout."""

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


def convert(layer: Layer) -> MNN.Interpreter:
    """Calls the converter itself, because its wrapper in `MNN.tools` also uploads a usage log."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = f"{folder}/layer.onnx", f"{folder}/layer.mnn"
        Path(source).write_bytes(model_of_layer(layer))
        _tools.mnnconvert(
            ["", "-f", "ONNX", "--modelFile", source, "--MNNModel", target, "--keepInputFormat=0"]
        )
        return MNN.Interpreter(target)


def ways(layer: Layer, threads: int) -> Iterator[Way]:
    with silence():
        interpreter = convert(layer)
        session = interpreter.createSession({"backend": "CPU", "numThread": threads, "precision": "high"})
    x = MNN.Tensor(layer.input.shape, MNN.Halide_Type_Float, layer.input, MNN.Tensor_DimensionType_Caffe)
    interpreter.getSessionInput(session).copyFrom(x)

    def output() -> Array:
        interpreter.runSession(session)
        packed = interpreter.getSessionOutput(session)
        y = MNN.Tensor(packed.getShape(), MNN.Halide_Type_Float, MNN.Tensor_DimensionType_Caffe)
        packed.copyToHostTensor(y)
        return np.array(y.getNumpyData())

    yield Way("NC4HW4", lambda: interpreter.runSession(session), output)
