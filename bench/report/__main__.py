"""Times winopool beside its peers, and rewrites the tables and the chart of docs/performance.md."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

from bench.report import machine
from bench.report.chart import draw_chart
from bench.report.parts import PARTS, Runner
from bench.report.results import read_rows, write_rows
from bench.report.tables import tables

ROOT = Path(__file__).parents[2]
GENERATED = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/dev performance", description=__doc__)
    add = parser.add_argument
    add("--part", action="append", choices=PARTS, help="measure only this part (repeatable)")
    add("--render-only", action="store_true", help="measure nothing, and use the saved results")
    add(
        "--budget",
        type=float,
        default=1,
        help="multiplies the time spent on each layer or network (default: 1)",
    )
    add(
        "--name",
        action="append",
        help="only these layers or networks, with wildcards (repeatable); needs --output",
    )
    add("--output", type=Path, help="write the page and its results to this folder instead of docs/")
    add("--bench", type=Path, default=ROOT / "build/bench/bench", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not 0 < arguments.budget < float("inf"):
        parser.error("--budget must be a positive number")
    if arguments.name and not arguments.output:
        parser.error("--name needs --output, or the page would lose its other layers")
    return arguments


def measure(part: str, runner: Runner, folder: Path) -> None:
    """Replaces a part's results, and the record of what they were measured with."""
    facts = {"hardware": machine.hardware(), "compiler": machine.compiler(runner.program)}
    start = time.monotonic()
    rows = list(PARTS[part](runner))
    print(f"{part}: {len(rows)} rows in {time.monotonic() - start:.1f} s", file=sys.stderr)
    facts |= {"`--budget`": f"{runner.budget:g}", **runner.software}
    kept = [row for row in read_rows(folder / "conditions.csv") if row["part"] != part]
    new = [{"part": part, "what": what, "value": value} for what, value in facts.items()]
    write_rows(folder / f"{part}.csv", rows)
    write_rows(folder / "conditions.csv", kept + new)


def render(folder: Path) -> None:
    results = {name: read_rows(folder / f"{name}.csv") for name in (*PARTS, "conditions")}
    by_marker = tables(results)
    text = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    text = GENERATED.sub(lambda match: f"{match[1]}{by_marker[match[2]]}\n{match[3]}", text)
    folder.with_suffix(".md").write_text(text, encoding="utf-8")
    draw_chart(results, folder / "chart.svg")


def main() -> None:
    arguments = parse_arguments()
    folder = (arguments.output or ROOT / "docs") / "performance"
    folder.mkdir(parents=True, exist_ok=True)
    for part in [] if arguments.render_only else arguments.part or PARTS:
        measure(part, Runner(arguments.bench.resolve(), arguments.budget, arguments.name or ["*"]), folder)
    render(folder)


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"tools/dev performance: {error}")
