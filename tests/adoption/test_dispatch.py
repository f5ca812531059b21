"""The dispatch example picks the best instruction set of each processor, and runs nothing newer."""

from pathlib import Path

import pytest

from .toolchain import GCC_12, NEWEST, OLDEST, ROOT, Libraries, run

PROGRAM = "examples/dispatch/dispatch"
EMULATED = {"Haswell": "AVX2", "SandyBridge": "SSE", "Opteron_G1": "SSE"}  # the last has only SSE2


# Unoptimised code calls the inline functions and runs the static initialisers that an optimiser removes.
@pytest.mark.parametrize(("level", "libraries"), [(2, NEWEST), (0, OLDEST)], ids=["O2", "O0"])
def test_dispatch(level: int, libraries: Libraries) -> None:
    options = ["-Dtests=false", "-Dbench=false", "-Dwerror=true", f"-Doptimization={level}"]
    path = f"--pkg-config-path={libraries.prefix}/share/pkgconfig"
    run("meson", "setup", "build", ROOT, path, *options, CXX=GCC_12)
    run("ninja", "-C", "build", "-j1", PROGRAM)

    best = "AVX-512" if "avx512vl" in Path("/proc/cpuinfo").read_text() else "AVX2"
    assert f", {best}\ncorner: 64.0\n" in run(f"build/{PROGRAM}")
    for processor, expected in EMULATED.items():
        assert f", {expected}\ncorner: 64.0\n" in run("qemu-x86_64", "-cpu", processor, f"build/{PROGRAM}")
