"""Builds and runs the consumer by each route of docs/install.md, each with its own compiler and libraries."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from .toolchain import (
    CLANG,
    CONSUMER,
    GCC_12,
    GCC_16,
    NEWEST,
    OLDEST,
    ROOT,
    Argument,
    Libraries,
    attempt,
    compiler,
    run,
    write,
)

HEADERS_ONLY = ["-Dtests=false", "-Dexamples=false", "-Dbench=false"]


@pytest.fixture(autouse=True)
def consumer(empty_folder: None) -> None:
    shutil.copytree(CONSUMER, "consumer")


@pytest.fixture(scope="session")
def repository(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The working tree as a new repository, since wraps and `meson dist` see only what is committed."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git: list[Argument] = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
    return copy


@pytest.fixture(scope="session")
def installed(repository: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The prefix into which the `meson dist` archive was installed."""
    work = tmp_path_factory.mktemp("release")
    run("meson", "setup", work / "dist", repository, *HEADERS_ONLY)
    run("meson", "dist", "-C", work / "dist", "--no-tests", "--formats=gztar")
    (archive,) = work.glob("dist/meson-dist/*.tar.gz")
    run("tar", "-xf", archive, "-C", work)
    (source,) = work.glob("winopool-*")
    run("meson", "setup", work / "build", source, f"--prefix={work}/prefix", *HEADERS_ONLY)
    run("meson", "install", "-C", work / "build")
    shutil.rmtree(source)
    return work / "prefix"


def check_consumer(program: str, libraries: Libraries, instruction_set: str) -> None:
    output = run(program)
    assert libraries.versions in output
    assert f", {instruction_set}:" in output


def check_build(libraries: Libraries) -> None:
    """Checks that winopool added no target and no flag to build/, then builds it and runs the consumer."""
    (entry,) = json.loads(Path("build/compile_commands.json").read_text())
    flags = shlex.split(entry["command"])
    assert [flag for flag in flags if flag.startswith(("-W", "-m", "-fopenmp", "-DNDEBUG"))] == []
    run("ninja", "-C", "build")
    check_consumer("build/consumer", libraries, "SSE")


def cmake(name: str, prefixes: list[Path], *options: str) -> list[Argument]:
    return [
        *("cmake", "-S", "consumer", "-B", "build", "-G", "Ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"),
        f"-DCMAKE_CXX_COMPILER={name}",
        f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}",
        *options,
    ]


def check_licence(prefix: Path) -> None:
    assert (prefix / "share/licenses/winopool/LICENSE").read_text() == (ROOT / "LICENSE").read_text()


def test_meson_installs_the_licence(installed: Path) -> None:
    check_licence(installed)


def test_include_flags() -> None:
    run(*compiler(GCC_16), "-O2", "-march=x86-64-v3", "consumer/main.cpp", "-o", "program")
    check_consumer("./program", NEWEST, "AVX2")


def test_meson_subproject(repository: Path) -> None:
    wrap = (
        f"[wrap-git]\nurl = {repository.as_uri()}\nrevision = HEAD\n[provide]\ndependency_names = winopool\n"
    )
    write("consumer/subprojects/winopool.wrap", wrap)
    options = ["--warnlevel=0", "--buildtype=plain", f"--pkg-config-path={OLDEST.prefix}/share/pkgconfig"]
    run("meson", "setup", "build", "consumer", "--force-fallback-for=winopool", *options, CXX=GCC_12)
    found = json.loads(Path("build/meson-info/intro-dependencies.json").read_text())
    assert {entry["name"] for entry in found if entry["type"] != "internal"} == {"eigen3", "xsimd"}
    assert json.loads(Path("build/meson-info/intro-installed.json").read_text()) == {}
    check_build(OLDEST)


def test_pkg_config(installed: Path) -> None:
    """The page's own line must keep the path on which Eigen and xsimd are found."""
    (export,) = (
        line for line in (ROOT / "docs/install.md").read_text().splitlines() if "PKG_CONFIG_PATH" in line
    )
    script = f"{export}; pkg-config --cflags --libs winopool"
    path = f"{OLDEST.prefix}/share/pkgconfig"
    flags = shlex.split(run("sh", "-c", script, PREFIX=str(installed), PKG_CONFIG_PATH=path))
    assert all(flag.startswith("-I") for flag in flags)
    run(CLANG, "-std=c++20", "-march=x86-64-v3", *flags, "consumer/main.cpp", "-o", "program")
    check_consumer("./program", OLDEST, "AVX2")


def test_cmake_find_package(installed: Path) -> None:
    version = run("pkg-config", "--modversion", installed / "share/pkgconfig/winopool.pc").strip()
    configure = cmake(CLANG, [installed, NEWEST.prefix])
    assert "compatible with requested version" in " ".join(
        attempt(*configure, "-DWINOPOOL_VERSION=99").stdout.split()
    )
    run(*configure, f"-DWINOPOOL_VERSION={version}")
    check_build(NEWEST)


def test_cmake_add_subdirectory() -> None:
    run(*cmake(GCC_16, [OLDEST.prefix], f"-DWINOPOOL_SOURCE={ROOT}"))
    check_build(OLDEST)
    run("cmake", "--install", "build", "--prefix", "prefix")
    check_licence(Path("prefix"))
