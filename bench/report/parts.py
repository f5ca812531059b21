"""The measurements. Each part yields the rows of one CSV file."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path

from bench.report.results import Row, read_rows, to_field

LAYERS = Path(__file__).parents[1] / "layers"
LAYOUTS = ("nhwc", "nchw")
THREADS = (1, 2)


@dataclass
class Runner:
    """Calls the C++ benchmark."""

    program: Path
    budget: float
    patterns: list[str]
    software: dict[str, str] = field(default_factory=dict)  # the version of each peer that has run

    def names(self, file: str) -> list[str]:
        names = (row["name"] for row in read_rows(LAYERS / f"{file}.csv"))
        return [name for name in names if any(fnmatch(name, pattern) for pattern in self.patterns)]

    def run(self, file: str, ms: float, *flags: str, name: str | None = None) -> list[Row]:
        """Spends about `ms` on each selected layer of a file, or on the one named."""
        names = [name] if name else self.names(file)
        if not names:
            return []
        # tools/dev tunes malloc for the peers' sake. winopool gets the default.
        environment = {key: value for key, value in os.environ.items() if key != "GLIBC_TUNABLES"}
        with tempfile.NamedTemporaryFile(suffix=".csv") as table:
            command = [str(self.program), str(LAYERS / f"{file}.csv"), "--csv", table.name, *flags]
            command += ["--name", ",".join(names), "--budget", str(ms * self.budget)]
            printed = subprocess.check_output(command, text=True, env=environment)
            rows = read_rows(Path(table.name))
        found = re.search(r"oneDNN (\d[\d.]*\d)", printed)
        if not found:
            raise RuntimeError(f"{self.program} was built without oneDNN")
        self.software["oneDNN"] = found[1]
        return rows


def beside_onednn(file: str, flags: tuple[str, ...], runner: Runner) -> Iterator[Row]:
    for layout, threads in product(LAYOUTS, THREADS):
        yield from runner.run(file, 40, f"--layout={layout}", f"--threads={threads}", *flags)


def variants(runner: Runner) -> Iterator[Row]:
    """Other types and inputs. Each layer's runs follow its f32 run at once, so that they share any drift."""
    others = (
        ["--alone", "--dtype=f16"],
        ["--dtype=bf16"],
        ["--alone", "--input=relu"],
        ["--alone", "--input=sparse"],
    )
    for file in ("conv", "pool"):
        for name in runner.names(file):
            (base,) = runner.run(file, 20, "--alone", name=name)
            for flags in others if file == "conv" else others[:2]:
                (row,) = runner.run(file, 20, *flags, name=name)
                ratio = float(row["ours_ms"]) / float(base["ours_ms"])
                yield {"operation": file, **row, "f32_ms": base["ours_ms"], "over_f32": to_field(ratio)}


def planner(runner: Runner) -> Iterator[Row]:
    yield from runner.run("conv", 100, "--mode=sweep", "--square-tiles")


def setup(runner: Runner) -> Iterator[Row]:
    yield from runner.run("conv", 30, "--mode=setup")


def peers(runner: Runner) -> Iterator[Row]:
    # Imported here, because the peers take seconds to load and the other parts do not need them.
    from bench.peers.compare import PEERS, compare
    from bench.peers.layer import read_layers

    def time_ours(file: str, name: str, threads: int) -> float:
        (row,) = runner.run(file, 15, "--alone", f"--threads={threads}", name=name)
        return float(row["ours_ms"])

    for peer in PEERS:
        runner.software[peer.NAME] = f"{version(peer.PACKAGE)}: {peer.instruction_set()}"
    for file in ("conv", "pool"):
        selected = runner.names(file)
        for layer, threads in product(read_layers(LAYERS / f"{file}.csv"), THREADS):
            if layer.name not in selected:
                continue
            ours = partial(time_ours, file, layer.name, threads)
            ours_ms, results = compare(layer, threads, 15 * runner.budget, ours)
            for result in results:
                yield {
                    "operation": file,
                    "group": layer.group,
                    "name": layer.name,
                    "layout": "nhwc",
                    "threads": str(threads),
                    "peer": result.peer,
                    "ours_ms": to_field(ours_ms),
                    "peer_ms": to_field(result.ms),
                    "speedup": to_field(result.ms / ours_ms),
                    "overhead_ms": to_field(result.overhead_ms),
                    "error": to_field(result.error),
                    "plan": result.plan,
                }


PARTS: dict[str, Callable[[Runner], Iterator[Row]]] = {
    "conv": partial(beside_onednn, "conv", ()),
    "more": partial(beside_onednn, "more", ()),
    "pool": partial(beside_onednn, "pool", ()),
    "training": partial(beside_onednn, "pool", ("--training",)),
    "variants": variants,
    "planner": planner,
    "setup": setup,
    "peers": peers,
}
