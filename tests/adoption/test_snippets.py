"""Compiles and runs the C++ blocks of the README and the docs.

A block with `main` is a program. The others of a page form one function, where each sees the names of those
before it and may reuse them. All those functions share one file.
"""

import re
from pathlib import Path

import pytest

from .toolchain import CLANG, QUICK_START, ROOT, compiler, run, write

OPENCL = ROOT / "docs/opencl.md"  # needs a device, so it is only compiled
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FILE_SCOPE = re.compile(r"^(?:#include|#define|namespace \w+ =|(?:extern )?template class).*", re.MULTILINE)
PRELUDE = """
#include <cstdio>
#include <thread>
#include <vector>
#include <pool/pool.hpp>
#include <wino/conv.hpp>
#include <wino/stages.hpp>
#include <winopool/convert.hpp>
namespace wp = winopool;
"""
COMMAND = [*compiler(CLANG), "-fopenmp", "-Wno-unused", "-Wno-shadow"]


def blocks(page: Path) -> dict[int, str]:
    """A page's C++ blocks, by the number of their first line."""
    text = page.read_text()
    matches = re.finditer(r"^ *```cpp\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    return {text.count("\n", 0, match.start(1)) + 1: match[1] for match in matches}


def is_program(code: str) -> bool:
    return "int main(" in code


def fragments_as_program(pages: list[Path]) -> str:
    top, functions = [PRELUDE], []
    for page in pages:
        fragments = {line: code for line, code in blocks(page).items() if not is_program(code)}
        top += [line for code in fragments.values() for line in FILE_SCOPE.findall(code)]
        scopes = [
            f'{{\n#line {line} "{page}"\n{FILE_SCOPE.sub("", code)}' for line, code in fragments.items()
        ]
        functions.append("[] {" + "".join(scopes) + "}" * len(scopes) + "}();")
    return "\n".join([*top, "int main() {", *functions, "}\n"])


PROGRAMS = [
    pytest.param(page, code, id=f"{page.name}:{line}")
    for page in PAGES
    for line, code in blocks(page).items()
    if is_program(code)
]


@pytest.mark.parametrize(("page", "code"), PROGRAMS)
def test_program(page: Path, code: str) -> None:
    source = write("program.cpp", code)
    if page == OPENCL:
        run(*COMMAND, "-fsyntax-only", source)
        return
    run(*COMMAND, source, "-o", "program")
    run("./program")


def test_fragments() -> None:
    source = write("fragments.cpp", fragments_as_program([page for page in PAGES if page != OPENCL]))
    run(*COMMAND, source, "-o", "fragments")
    run("./fragments")


def test_opencl_fragments() -> None:
    run(*COMMAND, "-fsyntax-only", write("fragments.cpp", fragments_as_program([OPENCL])))


def test_the_readme_shows_the_quick_start() -> None:
    assert QUICK_START.read_text() in blocks(ROOT / "README.md").values()
