"""The library under users' compilers and flags: no warnings, a small size, and `extern template`."""

import re
import signal
from pathlib import Path

import pytest

from .toolchain import (
    CLANG,
    CONSUMER,
    GCC_12,
    GCC_16,
    NEWEST,
    OLDEST,
    QUICK_START,
    SOURCES,
    Libraries,
    attempt,
    compiler,
    run,
    write,
)


def label(value: str | Libraries) -> str:
    return value.versions if isinstance(value, Libraries) else Path(value).name


# Each compiler meets each instruction set and both sets of libraries. The main build is GCC 12's with AVX2.
@pytest.mark.parametrize(
    ("name", "libraries", "flags"),
    [
        (GCC_12, NEWEST, "-march=x86-64 -fno-exceptions -fno-rtti"),
        (GCC_12, OLDEST, "-march=x86-64-v4"),
        (GCC_16, NEWEST, "-march=x86-64"),
        (GCC_16, OLDEST, "-march=x86-64-v3"),
        (GCC_16, NEWEST, "-march=sapphirerapids"),
        (CLANG, OLDEST, "-march=x86-64"),
        (CLANG, NEWEST, "-march=x86-64-v3"),
        (CLANG, OLDEST, "-march=x86-64-v4"),
    ],
    ids=label,
)
def test_no_warnings(name: str, libraries: Libraries, flags: str) -> None:
    assert run(*compiler(name, libraries), *flags.split(), "-fsyntax-only", SOURCES / "everything.cpp") == ""


def test_no_warnings_from_the_optimiser_with_avx512() -> None:
    assert run(*compiler(GCC_12), "-O2", "-march=x86-64-v4", "-c", CONSUMER / "main.cpp") == ""


def test_every_avx2_target_has_the_same_vectors_and_fmas() -> None:
    source = write(
        "conv.cpp", "#include <wino/conv.hpp>\ntemplate class winopool::Conv<float, winopool::nhwc>;\n"
    )

    def fmas_outside_the_gemm(processor: str) -> int:
        # Unoptimised, the GEMM's FMAs stay in Eigen's functions. Without contraction, Clang adds none.
        run(*compiler(CLANG), f"-march={processor}", "-ffp-contract=off", "-c", source)
        code = run("objdump", "--disassemble", "--demangle", "conv.o")
        assert set(re.findall(r"xsimd::batch<float, ([\w:<]+)", code)) == {"xsimd::fma3<xsimd::avx2"}
        functions = [text for text in code.split("\n\n") if "Eigen::" not in text.partition("\n")[0]]
        return sum(len(re.findall(r"vfn?m(?:add|sub)\d+ps", text)) for text in functions)

    expected = fmas_outside_the_gemm("haswell")
    assert expected > 0
    for processor in ("alderlake", "sierraforest", "znver3"):
        assert fmas_outside_the_gemm(processor) == expected, processor


def test_one_conv_and_one_pool_add_under_500_kib() -> None:
    command = [*compiler(GCC_12), "-O2", "-march=x86-64-v3"]
    run(*command, QUICK_START, "-o", "quick_start")
    run(*command, write("empty.cpp", "int main() {}\n"), "-o", "empty")
    assert run("./quick_start").endswith(": 290.0\n")
    assert Path("quick_start").stat().st_size - Path("empty").stat().st_size < 500 * 1024


def test_without_exceptions_a_refusal_prints_and_aborts() -> None:
    run(*compiler(CLANG), "-fno-exceptions", CONSUMER / "main.cpp", "-o", "consumer")
    run("./consumer")
    refused = attempt("./consumer", "3")
    assert refused.returncode == -signal.SIGABRT
    assert "winopool: winograd needs a kernel higher or wider than its stride" in refused.stdout


def test_extern_template_leaves_the_kernels_to_one_file() -> None:
    def instances(keyword: str) -> str:
        return "#include <pool/pool.hpp>\n#include <wino/conv.hpp>\n" + "".join(
            f"{keyword} class winopool::{name}<float, winopool::nhwc>;\n" for name in ("Conv", "Pool")
        )

    run(*compiler(GCC_12), "-c", write("operators.cpp", instances("template")))
    header = write("operators.hpp", instances("extern template"))
    run(*compiler(GCC_12), "-O2", "-include", header, "-c", QUICK_START)
    run(GCC_12, "quick_start.o", "operators.o", "-o", "quick_start")
    assert run("./quick_start").endswith(": 290.0\n")
    for kernels in ("WinogradDriver", "pooling::"):
        assert kernels in run("nm", "--demangle", "--defined-only", "operators.o")
        assert kernels not in run("nm", "--demangle", "--defined-only", "quick_start.o")


@pytest.mark.parametrize(("name", "libraries"), [(GCC_12, OLDEST), (CLANG, NEWEST)], ids=label)
def test_views_of_other_containers(name: str, libraries: Libraries) -> None:
    run(*compiler(name, libraries), SOURCES / "views.cpp", "-o", "views")
    assert run("./views") == ""
