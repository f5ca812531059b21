"""The compilers and library versions under test, and how to run them. `tools/dev adoption` installs them."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
CONSUMER = ROOT / "tests/adoption/consumer"
SOURCES = ROOT / "tests/adoption/sources"
QUICK_START = ROOT / "examples/quick_start.cpp"

# A folder's top level holds what users include. Its subfolders are private.
PUBLIC_HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.glob("*/*.hpp"))

GCC_12 = "g++-12"
GCC_16 = str(ROOT / ".env/adoption/bin/x86_64-conda-linux-gnu-g++")
CLANG = "clang++-19"

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

Argument = str | Path


@dataclass(frozen=True)
class Libraries:
    """A prefix that holds Eigen and xsimd."""

    prefix: Path
    versions: str  # as the consumer prints them

    def flags(self) -> list[Argument]:
        return ["-isystem", self.prefix / "include", "-isystem", self.prefix / "include/eigen3"]


OLDEST = Libraries(ROOT / ".env/adoption", "Eigen 3, xsimd 13")
NEWEST = Libraries(ROOT / ".env/native", "Eigen 5, xsimd 14")


def attempt(*command: Argument, **environment: Argument) -> subprocess.CompletedProcess[str]:
    """Runs a command, with both of its streams in `stdout`."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def run(*command: Argument, **environment: Argument) -> str:
    """Runs a command that must succeed, and returns what it printed."""
    result = attempt(*command, **environment)
    assert result.returncode == 0, result.stdout
    return result.stdout


def compiler(name: str, libraries: Libraries = NEWEST) -> list[Argument]:
    """The start of a command. winopool comes through -I, so that its warnings are not hidden."""
    return [name, "-std=c++20", "-I", INCLUDE, *libraries.flags(), *WARNINGS]


def write(name: str, text: str) -> Path:
    path = Path(name).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
