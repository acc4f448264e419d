"""Results as an SVG bar chart, with a panel for each model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarking.results import OURS, Measurement, Results
from benchmarking.tables import title

OUR_COLOUR = "#1f6feb"
PEER_COLOUR = "#a8b1bb"
PANELS_ACROSS = 2
PRECISION_ORDER = ["fp32", "tf32", "fp16", "int8"]


def draw(results: Results, path: Path) -> None:
    """Failures and wrong outputs get no bar."""
    import matplotlib
    from matplotlib.figure import Figure

    panels = _panels(results)
    if not panels:
        return
    across = min(PANELS_ACROSS, len(panels))
    down = -(-len(panels) // across)
    height = 0.7 + 0.24 * max(map(len, panels.values()))
    figure = Figure(figsize=(5 * across, 0.4 + height * down), layout="constrained")
    figure.suptitle(f"{results.setup['device']}\nmedian milliseconds, shorter is faster", size=10)
    for index, (subject, bars) in enumerate(panels.items()):
        _draw_panel(figure.add_subplot(down, across, index + 1), title(subject), bars)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None})


def _panels(results: Results) -> dict[str, list[Measurement]]:
    # The CPU's times would flatten a GPU's bars.
    on_gpu = results.setup.get("device type", "").lower() == "gpu"
    panels: dict[str, list[Measurement]] = {}
    for bar in results.of("models"):
        if not (bar.error or bar.wrong or (on_gpu and bar.runtime == "onnxruntime")):
            panels.setdefault(bar.subject, []).append(bar)
    for bars in panels.values():
        bars.sort(key=lambda bar: (PRECISION_ORDER.index(bar.precision), bar.runtime != OURS))
    return panels


def _draw_panel(axes: Any, heading: str, bars: Sequence[Measurement]) -> None:
    drawn = axes.barh(
        [bar.column for bar in bars],
        [bar.values["median_ms"] for bar in bars],
        color=[OUR_COLOUR if bar.runtime == OURS else PEER_COLOUR for bar in bars],
    )
    axes.bar_label(drawn, fmt="%.2f", padding=3, size=9)
    axes.set_title(heading, loc="left", size=10, weight="bold")
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xticks([])
    axes.tick_params(length=0, labelsize=9)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
