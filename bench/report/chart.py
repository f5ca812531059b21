"""The README's chart: our speed-up over each peer, for each group of layers."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report.results import group_by, values, where
from bench.report.tables import Results

PANELS = {
    ("conv", "3x3"): "3\N{MULTIPLICATION SIGN}3 convolution",
    ("conv", "other"): "Other Winograd shapes",
    ("conv", "direct"): "Direct convolution",
    ("pool", "2d"): "2-D pooling",
}
COLOURS = {"1": "#1f5fa8", "2": "#9cc3e6"}  # by thread count
BAR_HEIGHT = 0.38
STYLE = {
    "font.size": 9,
    "svg.hashsalt": "winopool",
    "svg.fonttype": "none",
    "font.sans-serif": ["Arial", "DejaVu Sans"],
}


def speedups(results: Results, operation: str, group: str, threads: str) -> dict[str, float]:
    """The geometric mean over each peer."""
    rows = [{**row, "peer": "oneDNN"} for row in results[operation]] + where(
        results["peers"], operation=operation
    )
    peers = group_by(where(rows, group=group, threads=threads, layout="nhwc"), "peer")
    ratios = {peer: values(line, "speedup") for (peer,), line in peers.items()}
    return {peer: geometric_mean(by_layer.values()) for peer, by_layer in ratios.items() if by_layer}


def draw_panel(axes: Axes, peers: list[str], by_threads: dict[str, dict[str, float]]) -> None:
    for offset, (threads, means) in zip((-0.5, 0.5), by_threads.items(), strict=True):
        places = [peers.index(peer) + offset * BAR_HEIGHT for peer in means]
        label = "1 thread" if threads == "1" else f"{threads} threads"
        bars = axes.barh(places, list(means.values()), BAR_HEIGHT, color=COLOURS[threads], label=label)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8, bbox=backing)
    axes.axvline(1, color="#c0392b", linewidth=0.9, linestyle="--")
    axes.set_yticks(range(len(peers)), peers)
    axes.set_xticks([1], ["same speed"], color="#c0392b", fontsize=8)
    axes.tick_params(length=0)
    axes.margins(x=0.2)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_chart(results: Results, path: Path) -> None:
    peers = ["oneDNN", *(peer for (peer,) in group_by(results["peers"], "peer"))]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9.5, 3.3), layout="constrained")
        panels = figure.subplots(1, len(PANELS), sharex=True, sharey=True)
        for axes, (key, title) in zip(panels, PANELS.items(), strict=True):
            draw_panel(axes, peers, {threads: speedups(results, *key, threads) for threads in COLOURS})
            axes.set_title(title, loc="left", fontsize=10)
        panels[0].invert_yaxis()
        figure.suptitle(
            "How many times faster winopool is (f32, geometric mean over layers)", fontweight="bold"
        )
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
        )
        figure.savefig(path, metadata={"Date": None})
