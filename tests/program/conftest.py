"""Fixtures that run the built programs in an empty folder. Meson passes their paths in the environment."""

import os
from pathlib import Path

import pytest
from running import Program


@pytest.fixture(autouse=True)
def empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def winopool() -> Program:
    return Program(Path(os.environ["WINOPOOL"]).resolve())


@pytest.fixture(scope="session")
def bench() -> Program:
    return Program(Path(os.environ["BENCH"]).resolve())
