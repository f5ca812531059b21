"""The README's chart: our speed-up over each peer, on each whole network."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report.results import Row, group_by, values, where
from bench.report.tables import Results, threads_in_words

COLOURS = ("#1f5fa8", "#e08a2e", "#6aa87a")  # by peer
BAR_HEIGHT = 0.28
STYLE = {
    "font.size": 9,
    "svg.hashsalt": "winopool",
    "svg.fonttype": "none",
    "font.sans-serif": ["Arial", "DejaVu Sans"],
}


def draw_panel(axes: Axes, rows: list[Row]) -> None:
    for i, ((peer,), line) in enumerate(group_by(rows, "peer").items()):
        ratios = values(line, "speedup")
        ratios["geometric mean"] = geometric_mean(ratios.values())
        places = [place + (i - 1) * BAR_HEIGHT for place in range(len(ratios))]
        bars = axes.barh(places, list(ratios.values()), BAR_HEIGHT, color=COLOURS[i], label=f"over {peer}")
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0}
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=7.5, bbox=backing)
        axes.set_yticks(range(len(ratios)), list(ratios))
    axes.axvline(1, color="#c0392b", linewidth=0.9, linestyle="--")
    axes.set_xticks([1], ["same speed"], color="#c0392b", fontsize=8)
    axes.tick_params(length=0)
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_chart(results: Results, path: Path) -> None:
    """Draws nothing if no network was measured."""
    by_threads = group_by(results["networks"], "threads")
    if not by_threads:
        return
    (hardware,) = where(results["conditions"], part="networks", what="hardware")
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 5), layout="constrained")
        panels = figure.subplots(1, len(by_threads), sharex=True, sharey=True)
        for axes, ((threads,), rows) in zip(panels, by_threads.items(), strict=True):
            draw_panel(axes, rows)
            axes.set_title(threads_in_words(threads), loc="left", fontsize=10)
        panels[0].invert_yaxis()
        processor = hardware["value"].split(";")[0]
        figure.suptitle(f"How many times as fast winopool is, in f32 on {processor}", fontweight="bold")
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
        )
        figure.savefig(path, metadata={"Date": None})
