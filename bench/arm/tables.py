"""The tables of docs/arm.md, as Markdown."""

from collections.abc import Callable
from statistics import geometric_mean

from bench.arm.cycles import N1, V1, Core, total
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


def by_layer(results: Results, columns: dict[str, Column], digits: int = 2) -> str:
    rows = {name: [column(models) for column in columns.values()] for name, models in results.items()}
    lines = [[name, *(f"{value:.{digits}f}" for value in row)] for name, row in rows.items()]
    means = [f"**{geometric_mean(column):.{digits}f}**" for column in zip(*rows.values(), strict=True)]
    return table(["layer", *columns], [*lines, ["**geometric mean**", *means]])


def beside_acl(results: Results, prefix: str, unit: float) -> str:
    columns = {}
    for core in (N1, V1):
        columns[f"{core.name}, {prefix}cycles"] = cycles("neon", core, unit)
        columns[f"{core.name}, ACL's"] = cycles("acl", core, unit)
        columns[f"{core.name}, speed-up"] = ratio("acl", "neon", core)
    return by_layer(results, columns)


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


def tables(conv: Results, pool: Results) -> dict[str, str]:
    """By the name of the marker that each follows in the page."""
    smaller = {name: models for name, models in conv.items() if "sve" in models}
    return {
        "conv": beside_acl(conv, "M ", 1e6),
        "conv-peak": peak(smaller),
        "conv-variants": variants(smaller),
        "pool": beside_acl(pool, "k ", 1e3),
        "pool-variants": variants(pool),
        "training": by_layer(pool, {core.name: ratio("training", "neon", core) for core in (N1, V1)}),
    }
