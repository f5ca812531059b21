"""The page's tables, as Markdown."""

from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean, mean

from bench.report.results import Row, group_by, values, where

Results = dict[str, list[Row]]
Worst = Callable[[Iterable[tuple[float, str]]], tuple[float, str]]
OPERATIONS = {"conv": "conv", "more": "more conv", "pool": "pool", "training": "pool, training"}
LOSSES_SHOWN = 10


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


def threads_in_words(threads: str) -> str:
    return "1 thread" if threads == "1" else f"{threads} threads"


def networks(rows: list[Row]) -> str:
    """Everyone's milliseconds, and our speed-up over the fastest peer."""
    peers = [peer for (peer,) in group_by(rows, "peer")]
    heading, means = ["network"], ["**geometric mean**"]
    lines = {name: [name] for (name,) in group_by(rows, "name")}
    for (threads,), setting in group_by(rows, "threads").items():
        speedups = []
        for (name,), line in group_by(setting, "name").items():
            speedups.append(min(float(row["speedup"]) for row in line))
            times = [line[0]["ours_ms"], *(row["peer_ms"] for row in line)]
            lines[name] += [*map(milliseconds, times), f"**{speedups[-1]:.2f}**"]
        heading += [f"{threads_in_words(threads)}: winopool", *peers, "speed-up"]
        means += [""] * (1 + len(peers)) + [f"**{geometric_mean(speedups):.2f}**"]
    return table(heading, [*lines.values(), means] if rows else [])


def memory(rows: list[Row]) -> str:
    """The size of the packed weights, and the time, for each way to build a network."""
    lines = (
        [name, *(f"{float(row['over_source']):.1f} ({milliseconds(row['ours_ms'])} ms)" for row in line)]
        for (name,), line in group_by(rows, "name").items()
    )
    return table(["network", *(building for (building,) in group_by(rows, "building"))], lines)


def side_by_side(down: Sequence[str], columns: dict[str, tuple[list[Row], str, Worst]]) -> str:
    """Each column summarises a ratio of its own rows."""
    keys = group_by((row for rows, _, _ in columns.values() for row in rows), *down)
    lines = (
        [
            *key,
            *(
                summary(group_by(rows, *down).get(key, []), ratio, worst)
                for rows, ratio, worst in columns.values()
            ),
        ]
        for key in keys
    )
    return table([*down, *columns], lines)


def beside_onednn(results: Results) -> list[Row]:
    return [
        {**row, "operation": name, "peer": "oneDNN", "peer_ms": row["onednn_ms"]}
        for part, name in OPERATIONS.items()
        for row in results[part]
    ]


def conv_training(rows: list[Row]) -> str:
    rows = [{**row, "threads": threads_in_words(row["threads"])} for row in where(rows, gradient="normal")]
    return pivot(rows, ["group"], ["layout", "threads"], "speedup", min)


def gradients(rows: list[Row]) -> str:
    """For each kind of gradient, the speed-up and the mean share of tiles that fell back."""

    def share(line: list[Row], column: str) -> str:
        shares = values(line, column).values()
        return f"{mean(shares):.0%}" if shares else "-"

    kinds = group_by(where(rows, group="3x3", layout="nhwc", threads="1"), "gradient")
    lines = (
        [kind, summary(line, "speedup", min), share(line, "dx_fell"), share(line, "dw_fell")]
        for (kind,), line in kinds.items()
    )
    return table(["gradient", "speed-up", "fell back: input gradient", "weight gradient"], lines)


def losses(results: Results) -> str:
    """The worst measurement of each layer or network, where a peer was faster in f32."""
    whole = [{"operation": "network", "layout": "nhwc", **row} for row in results["networks"]]
    steps = [
        {**row, "operation": "conv, training", "peer": "oneDNN", "peer_ms": row["onednn_ms"]}
        for row in where(results["conv-training"], gradient="normal")
    ]
    rows = whole + beside_onednn(results) + steps + results["peers"]
    lost = [row for row in rows if row["speedup"] and float(row["speedup"]) < 1]
    lost.sort(key=lambda row: float(row["speedup"]))
    columns = ("operation", "name", "layout", "threads", "peer")
    lines = [
        [
            *(row[column] for column in columns),
            milliseconds(row["ours_ms"]),
            milliseconds(row["peer_ms"]),
            f"{float(row['speedup']):.2f}",
        ]
        for row, *_ in group_by(lost, "operation", "name").values()
    ]
    return table([*columns, "our ms", "their ms", "speed-up"], lines[:LOSSES_SHOWN])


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
    f16, bf16 = (where(results["types"], dtype=dtype) for dtype in ("f16", "bf16"))
    layers = [{**row, "threads": threads_in_words(row["threads"])} for row in beside_onednn(results)]
    by_group = ["operation", "group"]
    return {
        "conditions": conditions(results["conditions"]),
        "networks": networks(results["networks"]),
        "memory": memory(results["memory"]),
        "onednn": pivot(layers, by_group, ["layout", "threads"], "speedup", min),
        "conv-training": conv_training(results["conv-training"]),
        "gradients": gradients(results["conv-training"]),
        "peers": pivot(results["peers"], by_group, ["peer"], "speedup", min),
        "types": side_by_side(
            by_group,
            {
                "f16 time over f32": (f16, "over_base", max),
                "bf16 time over f32": (bf16, "over_base", max),
                "speed-up over oneDNN in bf16": (bf16, "speedup", min),
            },
        ),
        "planner": side_by_side(
            ["group"],
            {
                "planner over best": (results["planner"], "over_best", max),
                "set-up over `memcpy`": (results["setup"], "over_copy", max),
            },
        ),
        "guard": side_by_side(["input"], {"time over `normal`": (results["guard"], "over_base", max)}),
        "zeros": side_by_side(["group"], {"`relu` time over `normal`": (results["zeros"], "over_base", max)}),
        "losses": losses(results),
    }
