"""The tables of docs/arm.md, as Markdown."""

from collections.abc import Callable
from statistics import geometric_mean

from bench.arm.cycles import N1, V1, Core, total
from bench.arm.layers import DIRECT_GROUPS
from bench.arm.runs import Model
from bench.report.tables import table

Models = dict[str, Model]  # of one layer, by setting
Results = dict[str, Models]  # by layer
Column = Callable[[Models], float]


def cycles(setting: str, core: Core, unit: float) -> Column:
    return lambda models: total(models[setting].blocks[core]) / unit


def ratio(setting: str, other: str, core: Core) -> Column:
    return lambda models: total(models[setting].blocks[core]) / total(models[other].blocks[core])


def gemm_share(setting: str, core: Core) -> Column:
    """Of FMA peak, in the block that does the most FMAs."""

    def share(models: Models) -> float:
        loop = max(models[setting].blocks[core], key=lambda block: block.fma_cycles(core))
        return 100 * loop.fma_cycles(core) / loop.cycles

    return share


def layer_share(setting: str, core: Core) -> Column:
    def share(models: Models) -> float:
        blocks = models[setting].blocks[core]
        return 100 * sum(block.fma_cycles(core) for block in blocks) / total(blocks)

    return share


def rows_and_mean(results: Results, columns: dict[str, Column], digits: int, title: str) -> list[list[str]]:
    rows = {name: [column(models) for column in columns.values()] for name, models in results.items()}
    lines = [[name, *(f"{value:.{digits}f}" for value in row)] for name, row in rows.items()]
    means = [f"**{geometric_mean(column):.{digits}f}**" for column in zip(*rows.values(), strict=True)]
    return [*lines, [f"**{title}**", *means]]


def by_layer(results: Results, columns: dict[str, Column], digits: int = 2) -> str:
    return table(["layer", *columns], rows_and_mean(results, columns, digits, "geometric mean"))


def by_kind(kinds: dict[str, Results], columns: dict[str, Column]) -> str:
    parts = (rows_and_mean(results, columns, 2, f"{kind}, geometric mean") for kind, results in kinds.items())
    return table(["layer", *columns], [row for part in parts for row in part])


def beside_acl(prefix: str, unit: float) -> dict[str, Column]:
    columns = {}
    for core in (N1, V1):
        columns[f"{core.name}, {prefix}cycles"] = cycles("neon", core, unit)
        columns[f"{core.name}, ACL's"] = cycles("acl", core, unit)
        columns[f"{core.name}, speed-up"] = ratio("acl", "neon", core)
    return columns


def variants(results: Results) -> str:
    names = {"nchw": "NCHW", "f16": "f16", "bf16": "bf16"}
    columns = {
        f"{names[name]}, {core.name}": ratio(name, "neon", core) for name in names for core in (N1, V1)
    }
    return by_layer(results, {"SVE-256, V1": ratio("sve", "neon", V1), **columns})


def peak(results: Results) -> str:
    builds = {"NEON N1": ("neon", N1), "NEON V1": ("neon", V1), "SVE V1": ("sve", V1)}
    shares = {"GEMM loop": gemm_share, "whole layer": layer_share}
    columns = {f"{part}, {name}": share(*builds[name]) for part, share in shares.items() for name in builds}
    return by_layer(results, columns, digits=0)


def arithmetics() -> dict[str, Column]:
    """Speed-ups over f32."""
    return {
        "f16, N1": ratio("neon", "f16-arithmetic", N1),
        "f16, V1": ratio("neon", "f16-arithmetic", V1),
        "bf16, V1": ratio("neon", "bf16-arithmetic", V1),
    }


def tables(by_group: dict[str, Results]) -> dict[str, str]:
    """By the name of the marker that each follows in the page."""
    conv, pool = by_group["3x3"], by_group["2d"]
    direct = {group: by_group[group] for group in DIRECT_GROUPS}
    smaller = {name: models for name, models in conv.items() if "sve" in models}
    return {
        "conv": by_layer(conv, beside_acl("M ", 1e6)),
        "direct": by_kind(direct, beside_acl("M ", 1e6)),
        "arithmetic": by_kind({**direct, "3x3": smaller}, arithmetics()),
        "conv-peak": peak(smaller),
        "conv-variants": variants(smaller),
        "pool": by_layer(pool, beside_acl("k ", 1e3)),
        "pool-variants": variants(pool),
        "training": by_layer(pool, {core.name: ratio("training", "neon", core) for core in (N1, V1)}),
    }
