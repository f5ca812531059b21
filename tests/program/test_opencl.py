"""`--device opencl`. Meson says in the environment whether the program was built with OpenCL."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from running import Program, saved

BUILT = os.environ.get("WITH_OPENCL") == "true"
POOL = "pool --input x.npy --output y.npy --kind max --kernel 2 --device opencl"

needs_opencl = pytest.mark.skipif(os.environ.get("TEST_OPENCL") != "true", reason="needs -Dopencl=enabled")


@needs_opencl
@pytest.mark.parametrize("batch", [2, 0])
def test_runs_and_reports_both_times(winopool: Program, batch: int) -> None:
    x = saved("x", batch, 3, 20)
    report = json.loads(winopool.run(f"{POOL} --json --repeat 3"))
    np.testing.assert_array_equal(np.load("y.npy"), x.reshape(batch, 3, 10, 2).max(axis=3))
    assert "OpenCL" in report["plan"]
    assert {"setup_ms", "run_ms"} <= report.keys()


@needs_opencl
@pytest.mark.parametrize(
    "flags", ["--indices i.npy", "--grad-output x.npy --grad-input dx.npy", "--threads 2"]
)
def test_refuses_unsupported_flags_by_name(winopool: Program, flags: str) -> None:
    saved("x", 1, 1, 4)
    assert f"does not support {flags.split()[0]}" in winopool.refusal(f"{POOL} {flags}")


@needs_opencl
def test_says_when_there_is_no_device(winopool: Program, monkeypatch: pytest.MonkeyPatch) -> None:
    saved("x", 1, 1, 4)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(Path.cwd()))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    assert "no OpenCL device" in winopool.refusal(POOL)


@pytest.mark.skipif(BUILT, reason="built with OpenCL")
def test_says_when_it_was_built_without_opencl(winopool: Program) -> None:
    saved("x", 1, 1, 4)
    assert "built without OpenCL" in winopool.refusal(POOL)


def test_refuses_an_unknown_device(winopool: Program) -> None:
    assert "--device" in winopool.refusal("pool --shape 1,1,4 --kind max --kernel 2 --device cuda")
