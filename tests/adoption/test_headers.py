"""Every header compiles alone."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

from .toolchain import CLANG, INCLUDE, compiler, run, write

HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp"))
SLOW_TO_PARSE = frozenset({"Eigen/Core", "xsimd/xsimd.hpp"})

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
