"""Other systems and standard libraries, as the table in docs/install.md lists them, and those refused."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from .toolchain import (
    CLANG,
    GCC_12,
    INCLUDE,
    PUBLIC_HEADERS,
    QUICK_START,
    ROOT,
    SOURCES,
    Argument,
    attempt,
    compiler,
    run,
    write,
)

MINGW = "x86_64-w64-mingw32-g++-posix"
REFUSAL = "winopool needs GCC or Clang (on Windows too, not MSVC), and a 64-bit target: x86-64 or AArch64"

# MinGW's windows.h lacks this macro of Microsoft's. xsimd itself does not compile without NOMINMAX.
WINDOWS_H = "#define NOMINMAX\n#include <windows.h>\n#define small char\n"
OPENCL_OPERATORS = """
template class wp::opencl::Pool<float, wp::nchw>;
template class wp::opencl::Pool<wp::f16, wp::nhwc>;
"""


@pytest.fixture(autouse=True)
def private_zig_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path / "zig"))


def zig(target: str) -> list[Argument]:
    """Zig's Clang, less what Zig adds: debugging information, a sanitizer, and a linker flag for Windows."""
    plain = ["-g0", "-fno-sanitize=all", "-Wno-unused-command-line-argument"]
    return [sys.executable, "-m", "ziglang", *compiler("c++"), "-target", target, *plain]


def opencl_flags() -> list[Argument]:
    """The host's OpenCL headers, under Apple's name too, without the rest of /usr/include."""
    Path("opencl").mkdir()
    for name in ("CL", "OpenCL"):
        Path("opencl", name).symlink_to("/usr/include/CL")
    return ["-isystem", "opencl"]


@pytest.mark.parametrize(
    ("target", "processor"),
    [
        ("aarch64-macos", "apple_m1"),
        ("x86_64-macos", "x86_64_v3"),
        ("x86_64-windows-gnu", "x86_64"),
        ("x86_64-windows-gnu", "x86_64_v3"),
        ("x86_64-windows-gnu", "x86_64_v4"),
    ],
)
def test_every_header_and_operator_compiles(target: str, processor: str) -> None:
    prelude = WINDOWS_H if "windows" in target else ""
    includes = "".join(f"#include <{name}>\n" for name in [*PUBLIC_HEADERS, SOURCES / "everything.cpp"])
    source = write("all.cpp", prelude + includes + OPENCL_OPERATORS)
    assert run(*zig(target), f"-mcpu={processor}", *opencl_flags(), "-c", source, "-o", "all.o") == ""


def check_programs(build: list[Argument], *runner: str) -> None:
    """Builds and runs the quick start, and the comparison with the reference."""

    def output_of(source: Path) -> str:
        assert run(*build, "-O2", "-march=x86-64-v3", "-I", ROOT, source, "-o", "program.exe") == ""
        return run(*runner, "./program.exe")

    assert output_of(QUICK_START).endswith("AVX2: 290.0\n")
    compared = output_of(SOURCES / "compare.cpp")
    for path in ("winograd", "direct", "depthwise", "max", "average"):
        assert path in compared


def test_programs_run_with_libcxx() -> None:
    check_programs([*compiler(CLANG), "-stdlib=libc++", "-pthread"])
    assert "libc++.so" in run("ldd", "program.exe")


@pytest.fixture
def wine(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """A Windows of its own, which does not offer to download Mono or Gecko."""
    monkeypatch.setenv("WINEPREFIX", str(tmp_path / "wine"))
    monkeypatch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml=")
    monkeypatch.setenv("WINEDEBUG", "-all")
    yield "wine"
    run("wineserver", "--wait")


@pytest.mark.wine
def test_programs_run_on_windows(wine: str) -> None:
    check_programs([*compiler(MINGW), "-static"], wine)


def errors_of(*command: Argument) -> list[str]:
    result = attempt(*command)
    assert result.returncode != 0
    return re.findall(r"^\S+ (?:fatal )?error: (.*)", result.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param([CLANG, "-U__clang__", "-U__GNUC__", "-D_MSC_VER=1940"], id="macros of MSVC"),
        pytest.param([GCC_12, "-m32"], id="i386"),
        pytest.param([GCC_12, "-mx32"], id="x32"),
    ],
)
def test_every_public_header_refuses_first(command: list[str]) -> None:
    # These options only preprocess, and pass over the system's headers, which such targets lack here.
    preprocess: list[Argument] = [*command, "-nostdinc", "-M", "-MG", "-I", INCLUDE]
    for header in PUBLIC_HEADERS:
        assert REFUSAL in errors_of(*preprocess, write("user.cpp", f"#include <{header}>\n"))[0], header


@pytest.mark.parametrize("target", ["x86-windows-gnu", "arm-linux-gnueabihf", "riscv64-linux-gnu"])
def test_no_errors_bury_the_refusal(target: str) -> None:
    refusal, stop = errors_of(*zig(target), "-c", QUICK_START, "-o", "quick_start.o")
    assert REFUSAL in refusal
    assert "winopool stops here" in stop
