"""The measurements. Each part yields the rows of one CSV file."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import median

from bench.peers.peer import Package
from bench.report.results import Row, read_rows, to_field

LAYERS = Path(__file__).parents[1] / "layers"
NETWORKS = LAYERS.with_name("networks")
THREADS = (1, 2)
NHWC = (("nhwc", 1), ("nhwc", 2))
BOTH_LAYOUTS = (*NHWC, ("nchw", 1))
BUILDINGS = {"with hints": (), "without": ("--no-hints",), "compact": ("--compact",)}
GUARD_INPUTS = ("relu", "sparse", "spikes", "heatmap", "dark", "offset", "wild")
GUARD_LAYERS = ("resnet-stage1", "resnet-stage2", "resnet-stage3", "yolo-p3")
GRADIENTS = ("relu", "sparse", "mixed")
# At batch 16, the larger layers would take many minutes.
STEP_LAYERS_3X3 = ("resnet-stage1", "resnet-stage2", "resnet-stage3", "resnet-stage4")
STEP_LAYERS = {
    "conv": (
        *STEP_LAYERS_3X3,
        "inception-1x7",
        "hrnet-odd-channels",
        "resnet-downsample",
        "mobilenet-depthwise",
    ),
    "more": (
        "resnet-reduce",
        "mobilenet-expand",
        "efficientnet-5x5",
        "mobilenet-last",
        "dcgan-4x4",
        "depthwise-bilinear",
    ),
}


def call(*command: str | Path) -> str:
    """tools/dev tunes malloc for the peers' sake. winopool gets the default."""
    environment = {key: value for key, value in os.environ.items() if key != "GLIBC_TUNABLES"}
    return subprocess.check_output(command, text=True, env=environment)


@dataclass
class Runner:
    """Calls the C++ benchmarks."""

    program: Path
    budget: float
    patterns: list[str]
    software: dict[str, str] = field(default_factory=dict)  # the version of each peer that has run

    def selects(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.patterns)

    def names(self, file: str, *groups: str) -> list[str]:
        """The selected layers of some groups, or of all."""
        rows = (row for row in read_rows(LAYERS / f"{file}.csv") if not groups or row["group"] in groups)
        return [row["name"] for row in rows if self.selects(row["name"])]

    def record(self, peers: Iterable[Package]) -> None:
        self.software |= {peer.NAME: f"{version(peer.PACKAGE)}: {peer.instruction_set()}" for peer in peers}

    def networks(self) -> list[Path]:
        return sorted(path for path in NETWORKS.glob("*.csv") if self.selects(path.stem))

    def run_network(self, *arguments: str | Path) -> dict[str, float]:
        return dict(json.loads(call(self.program.with_name("network"), "--json", *arguments)))

    def time_network(self, *arguments: str | Path) -> float:
        return self.run_network(*arguments)["run_ms"]

    def run(self, file: str, ms: float, *flags: str, name: str | None = None) -> list[Row]:
        """Spends about `ms` on each selected layer of a file, or on the one named."""
        names = [name] if name else self.names(file)
        if not names:
            return []
        with tempfile.NamedTemporaryFile(suffix=".csv") as table:
            command = [str(self.program), str(LAYERS / f"{file}.csv"), "--csv", table.name, *flags]
            command += ["--name", ",".join(names), "--budget", str(ms * self.budget)]
            printed = call(*command)
            rows = read_rows(Path(table.name))
        found = re.search(r"oneDNN (\d[\d.]*\d)", printed)
        if not found:
            raise RuntimeError(f"{self.program} was built without oneDNN")
        self.software["oneDNN"] = found[1]
        return rows


def networks(runner: Runner) -> Iterator[Row]:
    # Imported here, because the peers take seconds to load and most parts do not need them.
    from bench.peers.compare_network import PEERS, Contest

    runner.record(PEERS)
    for table in runner.networks():
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(table, Path(folder), runner.time_network)
            for threads in THREADS:
                ours, results = contest.run(threads, 100 * runner.budget)
                for result in results:
                    yield {
                        "name": table.stem,
                        "threads": str(threads),
                        "peer": result.peer,
                        "ours_ms": to_field(ours.ms),
                        "peer_ms": to_field(result.ms),
                        "speedup": to_field(result.ms / ours.ms),
                        "our_error": to_field(ours.error),
                        "error": to_field(result.error),
                    }


def memory(runner: Runner) -> Iterator[Row]:
    for table in runner.networks():
        turns = [
            [runner.run_network(table, "--repeat=5", *flags) for flags in BUILDINGS.values()]
            for _ in range(3)
        ]
        for building, runs in zip(BUILDINGS, zip(*turns, strict=True), strict=True):
            yield {
                "name": table.stem,
                "building": building,
                "ours_ms": to_field(median(run["run_ms"] for run in runs)),
                "over_source": to_field(runs[0]["packed_bytes"] / runs[0]["weight_bytes"]),
            }


def beside_onednn(
    file: str, settings: Iterable[tuple[str, int]], flags: tuple[str, ...], runner: Runner
) -> Iterator[Row]:
    for layout, threads in settings:
        yield from runner.run(file, 40, f"--layout={layout}", f"--threads={threads}", *flags)


def variants(runner: Runner, file: str, name: str, flag_sets: Iterable[list[str]]) -> Iterator[Row]:
    """A layer's runs follow its run on normal f32 data at once, so that they share any drift."""
    (base,) = runner.run(file, 20, "--alone", name=name)
    for flags in flag_sets:
        (row,) = runner.run(file, 20, *flags, name=name)
        ratio = float(row["ours_ms"]) / float(base["ours_ms"])
        yield {"operation": file, **row, "base_ms": base["ours_ms"], "over_base": to_field(ratio)}


def types(runner: Runner) -> Iterator[Row]:
    for file in ("conv", "pool"):
        for name in runner.names(file):
            yield from variants(runner, file, name, (["--alone", "--dtype=f16"], ["--dtype=bf16"]))


def guard(runner: Runner) -> Iterator[Row]:
    for name in filter(runner.selects, GUARD_LAYERS):
        yield from variants(runner, "conv", name, (["--alone", f"--input={kind}"] for kind in GUARD_INPUTS))


def zeros(runner: Runner) -> Iterator[Row]:
    for file in ("conv", "more"):
        for name in runner.names(file, "pointwise", "direct", "transposed"):
            rows = variants(runner, file, name, [["--alone", "--input=relu"]])
            yield from (row for row in rows if "winograd" not in row["plan"])


def conv_training(runner: Runner) -> Iterator[Row]:
    def steps(file: str, names: Iterable[str], gradient: str, *flags: str) -> Iterator[Row]:
        flags += ("--training", "--batch=16", f"--gradient={gradient}")
        for name in filter(runner.selects, names):
            yield from ({**row, "gradient": gradient} for row in runner.run(file, 40, *flags, name=name))

    for layout, threads in product(("nhwc", "nchw"), THREADS):
        for file, names in STEP_LAYERS.items():
            yield from steps(file, names, "normal", f"--layout={layout}", f"--threads={threads}")
    for gradient in GRADIENTS:
        yield from steps("conv", STEP_LAYERS_3X3, gradient)


def planner(runner: Runner) -> Iterator[Row]:
    yield from runner.run("conv", 100, "--mode=sweep", "--square-tiles")


def setup(runner: Runner) -> Iterator[Row]:
    yield from runner.run("conv", 30, "--mode=setup")


def peers(runner: Runner) -> Iterator[Row]:
    from bench.peers.compare import PEERS, compare
    from bench.peers.layer import read_layers

    def time_ours(file: str, name: str) -> float:
        (row,) = runner.run(file, 15, "--alone", name=name)
        return float(row["ours_ms"])

    runner.record(PEERS)
    for file in ("conv", "pool"):
        selected = runner.names(file)
        for layer in read_layers(LAYERS / f"{file}.csv"):
            if layer.name not in selected:
                continue
            ours = partial(time_ours, file, layer.name)
            ours_ms, results = compare(layer, 1, 15 * runner.budget, ours)
            for result in results:
                yield {
                    "operation": file,
                    "group": layer.group,
                    "name": layer.name,
                    "layout": "nhwc",
                    "threads": "1",
                    "peer": result.peer,
                    "ours_ms": to_field(ours_ms),
                    "peer_ms": to_field(result.ms),
                    "speedup": to_field(result.ms / ours_ms),
                    "overhead_ms": to_field(result.overhead_ms),
                    "error": to_field(result.error),
                    "plan": result.plan,
                }


PARTS: dict[str, Callable[[Runner], Iterator[Row]]] = {
    "networks": networks,
    "memory": memory,
    "conv": partial(beside_onednn, "conv", BOTH_LAYOUTS, ()),
    "more": partial(beside_onednn, "more", NHWC, ()),
    "pool": partial(beside_onednn, "pool", BOTH_LAYOUTS, ()),
    "training": partial(beside_onednn, "pool", NHWC, ("--training",)),
    "conv-training": conv_training,
    "types": types,
    "guard": guard,
    "zeros": zeros,
    "planner": planner,
    "setup": setup,
    "peers": peers,
}
