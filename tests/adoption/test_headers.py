"""Every header compiles alone, and only one folder knows the instruction set."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

from .toolchain import CLANG, INCLUDE, compiler, run, write

HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp"))
SLOW_TO_PARSE = frozenset({"Eigen/Core", "xsimd/xsimd.hpp"})

INTRINSIC = re.compile(
    r"\b(_mm\d*_\w+|__m\d+\w*|__builtin_(ia32|aarch64|neon)\w+|s?v\w+_(b?f|[sub])(8|16|32|64)(_[xzm])?(?=\())"
    r"|intrin\.h|arm_(neon|sve)"
)
ISA_CONDITION = re.compile(
    r"^ *# *(el)?if.*(__(AVX|SSE|FMA|F16C|ARM|aarch64|x86)|XSIMD_WITH|EIGEN_(VECTORIZE|ARCH|ARM)).*",
    re.MULTILINE,
)

Precompiler = Callable[[frozenset[str]], Path]


@cache
def reached_from(header: str) -> frozenset[str]:
    """Everything that a header includes, directly or through the library's other headers."""
    direct = re.findall(r'^#include [<"](.+)[>"]', (INCLUDE / header).read_text(), re.MULTILINE)
    return frozenset(direct).union(*(reached_from(name) for name in direct if name in HEADERS))


@pytest.fixture(scope="session")
def precompiled(tmp_path_factory: pytest.TempPathFactory) -> Precompiler:
    @cache
    def precompile(headers: frozenset[str]) -> Path:
        source = tmp_path_factory.mktemp("precompiled") / "libraries.hpp"
        source.write_text("".join(f"#include <{name}>\n" for name in sorted(headers)))
        run(*compiler(CLANG), "-fpch-instantiate-templates", source, "-o", source.with_suffix(".pch"))
        return source.with_suffix(".pch")

    return precompile


@pytest.mark.parametrize("header", HEADERS)
def test_header_compiles_alone(header: str, precompiled: Precompiler) -> None:
    # A header is given only those libraries that it includes anyway, so a missing include still shows.
    libraries = precompiled(reached_from(header) & SLOW_TO_PARSE)
    source = write("alone.cpp", f"#include <{header}>\n")
    assert run(*compiler(CLANG), "-include-pch", libraries, "-fsyntax-only", source) == ""


@pytest.mark.parametrize("pattern", [INTRINSIC, ISA_CONDITION], ids=["intrinsics", "conditions"])
def test_only_the_simd_folder_knows_the_instruction_set(pattern: re.Pattern[str]) -> None:
    texts = {header: (INCLUDE / header).read_text().replace("\\\n", " ") for header in HEADERS}
    found = {header: match[0] for header, text in texts.items() if (match := pattern.search(text))}
    assert found
    assert {header: code for header, code in found.items() if not header.startswith("winopool/simd/")} == {}
