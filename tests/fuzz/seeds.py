"""Writes small valid files, for each fuzzer to start from, into FOLDER/npy and FOLDER/safetensors."""

import io
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from resnet_model import safetensors

SHAPES = [(), (0, 3), (5,), (2, 3, 4)]


def npy_seeds() -> Iterator[bytes]:
    types = ["<f2", ">f4", "<f8", "i1", ">i2", "<i4", "<i8", "?", "<u2", "<u4", ">u8"]
    for code, shape, order, version in itertools.product(types, SHAPES, [np.array, np.transpose], [1, 2]):
        file = io.BytesIO()
        np.lib.format.write_array(file, order(np.ones(shape, code)), (version, 0))  # type: ignore
        yield file.getvalue()


def safetensors_seeds() -> Iterator[bytes]:
    for code, shape in itertools.product(["f2", "f4", "u2", "i8"], SHAPES):
        yield safetensors({"a": np.ones(shape, code), "b": np.ones(2, np.float32)})


for target, seeds in ("npy", npy_seeds()), ("safetensors", safetensors_seeds()):
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(seeds):
        (folder / f"seed{i}").write_bytes(seed)
