"""The program holds each tensor once, and none at all before it has checked its arguments."""

import subprocess
import sys

import numpy as np
import pytest
from running import Program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the units and the overhead are Linux's")

MIB = 64  # of a tensor of this shape in f32
SHAPE = (1, 16, 1024, 1024)
OVERHEAD_MIB = 24

# A child starts with its parent's peak, so a small parent stands between pytest and the program.
MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def status_and_peak_mib(program: Program, arguments: str) -> list[int]:
    command = [sys.executable, "-S", "-c", MEASURE, str(program.path), *arguments.split()]
    return [int(word) for word in subprocess.check_output(command).split()]


def save_zeros(code: str, fortran_order: bool = False, last: float = 0) -> None:
    x = np.lib.format.open_memmap("x.npy", "w+", code, SHAPE, fortran_order)
    x[-1, -1, -1, -1] = last
    x.flush()


@pytest.mark.parametrize(
    ("flags", "code", "fortran_order", "tensors_mib"),
    [
        ("pool --kind max --kernel 1", "f4", False, 2 * MIB),
        ("pool --kind max --kernel 1 --dtype bf16", "f8", True, MIB),
        ("conv --filters 16 --kernel 1", "f4", False, 2 * MIB),
    ],
)
def test_peak_is_input_plus_output(
    winopool: Program, flags: str, code: str, fortran_order: bool, tensors_mib: int
) -> None:
    save_zeros(code, fortran_order)
    status, peak = status_and_peak_mib(winopool, f"{flags} --input x.npy --output y.npy")
    assert status == 0
    assert tensors_mib <= peak < tensors_mib + OVERHEAD_MIB


@pytest.mark.parametrize(
    "flags",
    [
        "conv --shape 1,8,8,8 --filters 8 --kernel 3000",
        "conv --shape 1,4096,4,4 --filters 4096 --kernel 3 --tile 9",
        "conv --shape 1,4096,4,4 --filters 4096 --kernel 3 --bias x.npy",
        "conv --shape 1,4096,4,4 --filters 4096 --kernel 3 --residual x.npy",
        "conv --shape 1,16,8,8 --weights x.npy",
        "conv --input x.npy --filters 16 --kernel 1 --dtype f16",
        "pool --input x.npy --kind max --kernel 2000",
        "pool --input x.npy --kind max --kernel 1 --output missing/y.npy",
        "pool --input x.npy --kind l2 --kernel 1 --indices i.npy",
        "pool --input x.npy --kind max --kernel 2 --grad-output x.npy --grad-input dx.npy",
    ],
)
def test_refuses_before_it_allocates(winopool: Program, flags: str) -> None:
    save_zeros("f4", last=1e6)
    status, peak = status_and_peak_mib(winopool, flags)
    assert status == 1
    assert peak < OVERHEAD_MIB
