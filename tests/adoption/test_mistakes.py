"""Mistakes that must stop the build with one error that says what is wrong."""

import re

import pytest

from .toolchain import CLANG, GCC_12, attempt, compiler, write

# The header, the body of a function, and what the error must mention.
MISTAKES = {
    "conv of double": (
        "wino/conv.hpp",
        """const float weight = 1;
        const wp::Conv<double, wp::nhwc> conv(wp::Filters(&weight, {.outputs = 1, .inputs = 1, .kernel = 1}));
        (void)conv(wp::Tensor<double, wp::nhwc>({.spatial = 1}));""",
        "must be float, wp::f16 or wp::bf16",
    ),
    "pool of int": (
        "pool/pool.hpp",
        """const wp::Pool<int, wp::nchw> pool({.kind = wp::PoolKind::max, .kernel = 1});
        (void)pool(wp::Tensor<int, wp::nchw>({.spatial = 1}));""",
        "must be float, wp::f16 or wp::bf16",
    ),
    "openmp without its flag": ("winopool/executor.hpp", "wp::openmp();", "compile with -fopenmp"),
    "no kind": ("pool/options.hpp", "(void)wp::PoolOptions{.kernel = 2};", "Required() = delete"),
}
MOST_LINES = 12
INCLUDE_CHAIN = re.compile(r"(In file included| +) from ")


def only_error(name: str, source: str, *flags: str) -> str:
    """The output of a compiler that must find exactly one error."""
    command = [*compiler(name), "-w", *flags, "-fsyntax-only", write("mistake.cpp", source)]
    output = attempt(*command, LC_ALL="C").stdout
    assert output.count("error:") == 1, output
    lines = [line for line in output.splitlines() if not INCLUDE_CHAIN.match(line)]
    assert len(lines) <= MOST_LINES, output
    return output


@pytest.mark.parametrize("name", [GCC_12, CLANG])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_one_short_error(name: str, mistake: str) -> None:
    header, body, reason = MISTAKES[mistake]
    source = f"#include <{header}>\nnamespace wp = winopool;\nvoid mistake() {{\n{body}\n}}\n"
    assert reason in only_error(name, source)


@pytest.mark.parametrize(
    ("name", "flag", "header"),
    [(GCC_12, "-ffast-math", "wino/conv.hpp"), (CLANG, "-ffinite-math-only", "pool/pool.hpp")],
)
def test_fast_math_is_refused(name: str, flag: str, header: str) -> None:
    assert "rules for NaN and infinity" in only_error(name, f"#include <{header}>\n", flag)
