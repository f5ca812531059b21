"""The .npy files that the program reads and writes."""

import pickle
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from resnet_model import safetensors
from running import Program, saved

COPY = "pool --kind max --kernel 1 --input x.npy --output y.npy"
VALUES = np.arange(120).reshape(2, 3, 4, 5)


def with_header(header: str, data: bytes = bytes(64)) -> bytes:
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def with_shape(shape: str) -> bytes:
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"])
def test_reads_every_real_type(winopool: Program, code: str, byte_order: str) -> None:
    x = (VALUES - 60 if code[0] in "fi" else VALUES * 2).astype(byte_order + code)
    np.save("x.npy", x)
    winopool.run(COPY)
    y = np.load("y.npy")
    assert y.dtype == (np.float16 if code == "f2" else np.float32)
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("version", [1, 2, 3])
def test_reads_every_version_and_axis_order(winopool: Program, version: int, order: str) -> None:
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(VALUES) if order == "F" else VALUES, (version, 0))
    winopool.run(COPY)
    np.testing.assert_array_equal(np.load("y.npy"), VALUES)


def test_passes_an_empty_batch_through(winopool: Program) -> None:
    saved("x", 0, 3, 4, 5)
    winopool.run(COPY)
    assert np.load("y.npy").shape == (0, 3, 4, 5)


def test_saves_bf16_as_f32(winopool: Program) -> None:
    np.save("x.npy", np.array([[[1, 257, 259]]]))
    winopool.run(COPY + " --dtype bf16")
    y = np.load("y.npy")
    assert y.dtype == np.float32
    assert y.tolist() == [[[1, 256, 260]]]


BAD_FILES = {
    "empty": (b"", "not a .npy"),
    "zip": (b"PK\x03\x04" + bytes(60), "not a .npy"),
    "future version": (b"\x93NUMPY\x04\x00" + bytes(60), "version"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "cut short"),
    "missing key": (with_header("{'descr': '<f4', 'shape': (1, 1, 1)}"), "malformed"),
    "open string": (with_header("{'descr': '<f4"), "malformed"),
    "complex": (with_header("{'descr': '<c8', 'fortran_order': False, 'shape': (1, 1, 1)}"), "<c8"),
    "pickled": (with_header("{'descr': '|O', 'fortran_order': False, 'shape': (1, 1, 1)}"), "|O"),
    "records": (with_header("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}"), "records"),
    "negative axis": (with_shape("(1, -1, 4)"), "malformed"),
    "overflow": (with_shape(f"({2**32}, {2**32}, 1)"), "too large"),
    "promises a terabyte": (with_shape(f"(1, 1, {2**38})"), "cut short"),
    "no channels": (with_shape("(1, 0, 4)"), "empty"),
    "two axes": (with_shape("(4, 4)"), "2 axes"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_refuses_a_bad_file_by_name(winopool: Program, name: str) -> None:
    content, reason = BAD_FILES[name]
    Path("x.npy").write_bytes(content)
    message = winopool.refusal(COPY)
    assert "x.npy" in message
    assert reason in message


def test_names_other_formats(winopool: Program) -> None:
    np.savez("plain.npz", x=VALUES)
    np.savez_compressed("small.npz", x=VALUES)
    with zipfile.ZipFile("new.pt", "w") as archive:
        archive.writestr("new/data.pkl", pickle.dumps({}))
    Path("old.pt").write_bytes(pickle.dumps({}, protocol=2))
    Path("model").write_bytes(safetensors({"x": VALUES}))
    for name, kind in {
        "plain.npz": "a NumPy .npz archive",
        "small.npz": "a NumPy .npz archive",
        "new.pt": "a PyTorch .pt archive",
        "old.pt": "a pickle, such as an older PyTorch .pt file",
        "model": "a safetensors file",
    }.items():
        assert f"{name}: it is not a .npy file, but {kind}" in winopool.refusal(COPY.replace("x.npy", name))
    assert "Is a directory" in winopool.refusal(COPY.replace("x.npy", "."))


@pytest.mark.parametrize(
    ("code", "dtype", "fits", "too_large"),
    [
        ("f8", "f32", float(np.finfo(np.float32).max), 3.5e38),
        (">f8", "bf16", -(2.0**127), -1e300),
        ("f4", "bf16", 2.0**127, 3.4e38),
        ("f4", "f16", 65504, 65520),
        ("u2", "f16", 65504, 65535),
        ("i8", "f16", -65504, -(2**62)),
    ],
)
def test_refuses_a_value_beyond_the_range(
    winopool: Program, code: str, dtype: str, fits: float, too_large: float
) -> None:
    np.save("x.npy", np.array([[[1, fits]]], code))
    winopool.run(f"{COPY} --dtype {dtype}")
    assert np.load("y.npy").tolist() == [[[1, fits]]]
    np.save("x.npy", np.array([[[1, too_large]]], code))
    assert f"beyond the range of {dtype}" in winopool.refusal(f"{COPY} --dtype {dtype}")


@pytest.mark.parametrize(
    "flags",
    [
        "conv --weights big.npy",
        "conv --filters 1 --kernel 1 --bias big.npy",
        "conv --filters 1 --kernel 1 --residual big.npy",
        "conv --filters 1 --kernel 1 --activation prelu:big.npy",
        "pool --kind max --kernel 1 --grad-output big.npy --grad-input dx.npy",
    ],
)
def test_checks_the_range_of_every_file(winopool: Program, flags: str) -> None:
    np.save("big.npy", [[[1e39]]])
    assert "big.npy: it holds 1e+39" in winopool.refusal(f"{flags} --shape 1,1,1")


def test_keeps_infinities_and_nan(winopool: Program) -> None:
    x = np.array([[[np.inf, -np.inf, np.nan]]])
    np.save("x.npy", x)
    winopool.run(COPY + " --dtype f16")
    np.testing.assert_array_equal(np.load("y.npy"), x)


@pytest.mark.parametrize("order", ["C", "F"])
def test_reads_a_long_file_from_a_pipe(winopool: Program, order: str) -> None:
    x = saved("x", 2, 3, 101, 103).astype(np.float64)
    np.save("x.npy", np.asfortranarray(x) if order == "F" else x)
    command = [str(winopool.path), *COPY.replace("x.npy", "/dev/stdin").split()]
    whole = Path("x.npy").read_bytes()
    assert b"cut short" in subprocess.run(command, input=whole[:-1], capture_output=True).stderr
    subprocess.run(command, input=whole, check=True)
    np.testing.assert_array_equal(np.load("y.npy"), x)


def test_refuses_a_file_cut_anywhere(winopool: Program) -> None:
    saved("x", 1, 1, 2)
    whole = Path("x.npy").read_bytes()
    for length in range(len(whole)):
        Path("x.npy").write_bytes(whole[:length])
        assert "x.npy" in winopool.refusal(COPY)


def test_a_failed_run_leaves_an_old_output_whole(winopool: Program) -> None:
    saved("y", 3)
    assert "x.npy" in winopool.refusal(COPY)
    saved("x", 1, 1, 4)
    assert "stride" in winopool.refusal(COPY + " --stride 0")


@pytest.mark.parametrize("path", ["missing/y.npy", "folder"])
def test_names_an_output_that_cannot_be_written(winopool: Program, path: str) -> None:
    Path("folder").mkdir()
    assert path in winopool.refusal(f"pool --shape 1,1,4 --kind max --global --output {path}")


def test_writes_through_a_link(winopool: Program) -> None:
    x = saved("x", 1, 1, 4)
    saved("target", 1)
    Path("y.npy").symlink_to("target.npy")
    winopool.run(COPY)
    np.testing.assert_array_equal(np.load("target.npy"), x)
