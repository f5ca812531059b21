"""Running a program as a user would, and the random arrays to give it."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


@dataclass
class Program:
    path: Path

    def run(self, arguments: str) -> str:
        """Returns the standard output of a run that must succeed."""
        done = self._start(arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, arguments: str) -> str:
        """Returns the message of a run that must fail cleanly and leave every file as it was."""
        before = _files()
        done = self._start(arguments)
        assert done.returncode in (1, 2), done.stderr
        assert _files() == before
        return done.stderr

    def _start(self, arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.path, *shlex.split(arguments)], capture_output=True, text=True, timeout=120
        )


def _files() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def saved(name: str, *shape: int) -> Array:
    """Writes seeded normal values to NAME.npy, and returns them."""
    values = np.random.default_rng(list(name.encode())).standard_normal(shape, dtype=np.float32)
    np.save(name, values)
    return values
