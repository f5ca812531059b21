"""The page's tables, as Markdown."""

from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean

from bench.report.results import Row, group_by, values, where

Results = dict[str, list[Row]]
Worst = Callable[[Iterable[tuple[float, str]]], tuple[float, str]]
OPERATIONS = {"conv": "conv", "more": "conv", "pool": "pool", "training": "pool, training"}


def table(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    body = [f"| {' | '.join(line)} |" for line in lines]
    if not body:
        return "None."
    return "\n".join([f"| {' | '.join(heading)} |", "|---" * len(heading) + "|", *body])


def milliseconds(field: str) -> str:
    return f"{float(field):.3g}" if float(field) < 999 else f"{float(field):.0f}"


def summary(rows: list[Row], column: str, worst: Worst) -> str:
    """The geometric mean, and the worst layer."""
    ratios = values(rows, column)
    if not ratios:
        return "-"
    ratio, name = worst((ratio, name) for name, ratio in ratios.items())
    return f"**{geometric_mean(ratios.values()):.2f}** ({ratio:.2f} {name})"


def pivot(rows: list[Row], down: Sequence[str], across: Sequence[str], column: str, worst: Worst) -> str:
    """Summarises a ratio for each combination of the `down` and `across` columns."""
    keys = list(group_by(rows, *across))
    lines = (
        [*labels, *(summary(group_by(line, *across).get(key, []), column, worst) for key in keys)]
        for labels, line in sorted_groups(rows, down)
    )
    return table([*down, *(", ".join(key) for key in keys)], lines)


def sorted_groups(rows: list[Row], columns: Sequence[str]) -> list[tuple[tuple[str, ...], list[Row]]]:
    """Keeps together the groups that share their first column."""
    firsts = group_by(rows, columns[0]).values()
    return [group for first in firsts for group in group_by(first, *columns).items()]


def by_setting(rows: list[Row], column: str = "speedup", worst: Worst = min) -> str:
    return pivot(rows, ["group", "threads"], ["layout"], column, worst)


def peer_layers(rows: list[Row], threads: str) -> str:
    def cell(row: Row) -> str:
        return f"{milliseconds(row['peer_ms'])} ({float(row['speedup']):.2f})" if row["peer_ms"] else "-"

    layers = group_by(where(rows, threads=threads), "operation", "name")
    lines = ([*key, milliseconds(line[0]["ours_ms"]), *map(cell, line)] for key, line in layers.items())
    return table(["operation", "layer", "winopool", *(peer for (peer,) in group_by(rows, "peer"))], lines)


def peer_errors(rows: list[Row]) -> str:
    def worst(line: list[Row]) -> list[str]:
        row = max(line, key=lambda row: float(row["error"]))
        return [row["peer"], f"{float(row['error']):.1e}", row["name"]]

    peers = group_by((row for row in rows if row["error"]), "peer")
    return table(["peer", "largest error", "layer"], map(worst, peers.values()))


def skipped(rows: list[Row]) -> str:
    columns = ("peer", "operation", "name", "plan")
    return table(["peer", "operation", "layer", "reason"], group_by(where(rows, peer_ms=""), *columns))


def losses(results: Results) -> str:
    """Every measurement in which a peer was faster, worst first."""
    beside_onednn = [{"operation": name, **row} for part, name in OPERATIONS.items() for row in results[part]]
    rows = [
        {**row, "peer": "oneDNN", "peer_ms": row["onednn_ms"]} for row in beside_onednn + results["variants"]
    ]
    lost = [row for row in rows + results["peers"] if row["speedup"] and float(row["speedup"]) < 1]
    lines = (
        [
            row["operation"],
            row["name"],
            f"{row.get('dtype', 'f32')} {row['layout']}",
            row["threads"],
            row["peer"],
            milliseconds(row["ours_ms"]),
            milliseconds(row["peer_ms"]),
            f"{float(row['speedup']):.2f}",
        ]
        for row in sorted(lost, key=lambda row: float(row["speedup"]))
    )
    return table(["operation", "layer", "format", "threads", "peer", "our ms", "their ms", "speed-up"], lines)


def setup_table(rows: list[Row]) -> str:
    largest = sorted(rows, key=lambda row: -int(row["packed_bytes"]))[:6]
    lines = (
        [
            row["name"],
            f"{int(row['packed_bytes']) / 2**20:.1f}",
            milliseconds(row["setup_ms"]),
            f"{float(row['over_copy']):.2f}",
        ]
        for row in largest
    )
    return table(["layer", "packed MiB", "set-up ms", "over `memcpy`"], lines)


def conditions(rows: list[Row]) -> str:
    """Names the parts only where they were not all measured alike."""
    lines = []
    for (what, value), group in sorted_groups(rows, ["what", "value"]):
        is_shared = len(group) == len(where(rows, what=what))
        lines.append(
            [what, value + ("" if is_shared else f" (parts: {', '.join(row['part'] for row in group)})")]
        )
    return table(["", "measured with"], lines)


def tables(results: Results) -> dict[str, str]:
    """By the name of the marker that each follows in the page."""
    variants, peers = results["variants"], results["peers"]
    types = [row for row in variants if row["dtype"] != "f32"]
    has_bf16 = bool(values(variants, "speedup"))
    return {
        "conditions": conditions(results["conditions"]),
        "conv": by_setting(results["conv"]),
        "more": by_setting(results["more"]),
        "pool": by_setting(results["pool"]),
        "training": by_setting(results["training"]),
        "floor": by_setting(results["pool"], "over_floor", max),
        "types": pivot(types, ["operation", "group"], ["dtype"], "over_f32", max),
        "bf16": pivot(where(types, dtype="bf16"), ["operation", "group"], ["dtype"], "speedup", min)
        if has_bf16
        else "oneDNN has no bf16 kernels for this processor.",
        "inputs": pivot(where(variants, dtype="f32"), ["group"], ["input"], "over_f32", max),
        "planner": pivot(results["planner"], ["group"], ["layout"], "over_best", max),
        "setup": pivot(results["setup"], ["group"], ["layout"], "over_copy", max),
        "setup-largest": setup_table(results["setup"]),
        "peers": pivot(peers, ["operation", "group", "threads"], ["peer"], "speedup", min),
        "peers-1": peer_layers(peers, "1"),
        "peers-2": peer_layers(peers, "2"),
        "errors": peer_errors(peers),
        "skipped": skipped(peers),
        "losses": losses(results),
    }
