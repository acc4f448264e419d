"""Draws the result of `onnx-run compare` as one HTML page with no scripts or links.

Usage: report.py FOLDER. Reads request.json (what --json prints) and writes report.html.
"""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

Json = dict[str, Any]

INFINITE = sys.float_info.max  # How onnx-run writes infinity in JSON.
WORST_LAYERS = 10
WIDTH, HEIGHT = 960, 300
LEFT, RIGHT, TOP, BOTTOM = 60, 16, 16, 40

STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e;
  --accumulated: #0969da; --isolated: #bf6a02; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; }
h2 { font-size: 1.15em; margin-top: 2em; }
p { overflow-wrap: anywhere; }
.verdict { color: white; padding: .1em .5em; border-radius: 4px; }
.passed { background: var(--good); }
.failed { background: var(--bad); }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: right; padding: .25em .6em; border-bottom: 1px solid var(--line);
  white-space: nowrap; }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere;
  min-width: 10em; }
tr.bad { background: #cf222e22; }
svg { width: 100%; font-size: 12px; }
svg text { fill: currentColor; }
.grid { stroke: var(--line); }
.bound { stroke: var(--bad); stroke-dasharray: 6 4; }
.accumulated { stroke: var(--accumulated); fill: var(--accumulated); color: var(--accumulated); }
.isolated { stroke: var(--isolated); fill: var(--isolated); color: var(--isolated); }
svg polyline { fill: none !important; stroke-width: 1.5; }
"""


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return "inf" if value >= INFINITE else f"{value:.3g}"


def nodes_of(layer: Json) -> str:
    names = [f"{node['name']} ({node['op']})".strip() for node in layer["nodes"]]
    return " + ".join(names) or str(layer["name"])


def table(header: Sequence[str], rows: Iterable[tuple[bool, Sequence[str]]]) -> str:
    """Each row is whether to mark it, and its cells as plain text."""
    lines = ["<tr>" + "".join(f"<th>{escape(cell)}</th>" for cell in header) + "</tr>"]
    for marked, cells in rows:
        opening = '<tr class="bad">' if marked else "<tr>"
        lines.append(opening + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>")
    return '<div class="scroll"><table>' + "\n".join(lines) + "</table></div>"


def outputs_table(outputs: list[Json]) -> str:
    def cells(output: Json) -> list[str]:
        agreement = output["top_k_agreement"]
        return [
            output["name"],
            number(output["rel_l2"]),
            number(output["max_abs_error"]),
            f"{output['cosine']:.6f}",
            "-" if agreement is None else f"{agreement:.0%}",
            f"{output['nan']} / {output['inf']}",
            number(output["steps"]),
            number(output["one_ulp_rel_l2"]),
            output["bound"],
        ]

    header = ["Output", "Rel. L2", "Max error", "Cosine", "Top-k", "NaN / Inf", "Steps", "One ulp"]
    return table([*header, "Bound"], ((not output["passed"], cells(output)) for output in outputs))


def layers_table(layers: Iterable[tuple[int, Json]]) -> str:
    def cells(index: int, layer: Json) -> list[str]:
        return [
            f"{index}. {nodes_of(layer)}",
            layer["type"],
            number(layer["isolated"]["rel_l2"]),
            number(layer["accumulated"]["rel_l2"]),
            number(layer["largest_value"]),
            f"{layer['time_ms']:.3f}",
        ]

    header = ["Layer", "Stored as", "Isolated", "Accumulated", "Largest value", "Time (ms)"]
    return table(header, ((layer["diverges"], cells(index, layer)) for index, layer in layers))


class Chart:
    """An SVG with one column for each layer."""

    def __init__(self, layers: list[Json], label: str) -> None:
        self.layers = layers
        self.label = label
        self.column = (WIDTH - LEFT - RIGHT) / len(layers)
        self.parts: list[str] = []

    def x(self, index: int) -> float:
        return LEFT + (index + 0.5) * self.column

    def y(self, fraction: float) -> float:
        return HEIGHT - BOTTOM - fraction * (HEIGHT - TOP - BOTTOM)

    def rule(self, fraction: float, text: str, style: str = "grid") -> None:
        y = self.y(fraction)
        self.parts.append(
            f'<line class="{style}" x1="{LEFT}" x2="{WIDTH - RIGHT}" y1="{y:.1f}" y2="{y:.1f}"/>'
            f'<text x="{LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{text}</text>'
        )

    def tooltip(self, index: int, text: str) -> str:
        return f"<title>{index}. {escape(nodes_of(self.layers[index]))}: {text}</title>"

    def svg(self) -> str:
        ticks = range(0, len(self.layers), math.ceil(len(self.layers) / 15))
        labels = [(self.x(index), HEIGHT - BOTTOM + 16, str(index)) for index in ticks]
        labels.append((WIDTH / 2, HEIGHT - 4, "layer, in the order of the run"))
        axis = [f'<text x="{x:.1f}" y="{y}" text-anchor="middle">{t}</text>' for x, y, t in labels]
        opening = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{self.label}">'
        return opening + "\n".join(self.parts + axis) + "</svg>"


def error_chart(layers: list[Json], bound: float) -> str:
    """On a log scale, with rows of their own for no error and for an infinite one."""
    series = {name: [x[name]["rel_l2"] for x in layers] for name in ("accumulated", "isolated")}
    errors = [bound, *series["accumulated"], *series["isolated"]]
    exponents = [math.log10(error) for error in errors if 0 < error < INFINITE] or [0]
    lowest, highest = math.floor(min(exponents)) - 1, math.ceil(max(exponents)) + 1

    def fraction(error: float) -> float:
        exponent = math.log10(error) if error > 0 else lowest
        return (min(exponent, highest) - lowest) / (highest - lowest)

    chart = Chart(layers, "Relative L2 error of each layer")
    chart.rule(0, "0")
    chart.rule(1, "inf")
    for exponent in range(lowest + 1, highest, math.ceil((highest - lowest) / 12)):
        chart.rule((exponent - lowest) / (highest - lowest), f"1e{exponent}")
    chart.rule(fraction(bound), "", "bound")
    for name, values in series.items():
        points = [(chart.x(i), chart.y(fraction(error))) for i, error in enumerate(values)]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        chart.parts.append(f'<polyline class="{name}" points="{path}"/>')
        for index, (x, y) in enumerate(points):
            tooltip = chart.tooltip(index, f"{name} {number(values[index])}")
            chart.parts.append(
                f'<circle class="{name}" cx="{x:.1f}" cy="{y:.1f}" r="2.5">{tooltip}</circle>'
            )
    return chart.svg()


def time_chart(layers: list[Json]) -> str:
    longest = max(layer["time_ms"] for layer in layers) or 1.0
    chart = Chart(layers, "Device time of each layer")
    for quarter in range(5):
        chart.rule(quarter / 4, number(longest * quarter / 4))
    width = min(chart.column * 0.8, 40)
    for index, layer in enumerate(layers):
        top = chart.y(layer["time_ms"] / longest)
        tooltip = chart.tooltip(index, f"{layer['time_ms']:.3f} ms")
        chart.parts.append(
            f'<rect class="accumulated" stroke-width="0" x="{chart.x(index) - width / 2:.1f}" '
            f'y="{top:.1f}" width="{width:.1f}" height="{chart.y(0) - top:.1f}">{tooltip}</rect>'
        )
    return chart.svg()


def layer_sections(layers: list[Json], bound: float) -> list[str]:
    worst = sorted(enumerate(layers), key=lambda item: -item[1]["isolated"]["rel_l2"])
    return [
        "<h2>Error along the graph</h2>",
        '<p>Relative L2: <b class="accumulated">accumulated</b> in the real run, and '
        '<b class="isolated">isolated</b>, with each layer fed the inputs of the reference. '
        "The dashed line is the bound.</p>",
        error_chart(layers, bound),
        "<h2>Worst layers</h2>",
        layers_table(worst[:WORST_LAYERS]),
        "<h2>Time per layer (ms)</h2>",
        time_chart(layers),
        f"<details><summary>All {len(layers)} layers</summary>",
        layers_table(enumerate(layers)),
        "</details>",
    ]


def page(result: Json) -> str:
    verdict = "passed" if result["passed"] else "failed"
    model = escape(result["model"])
    setting = f"{result['device']}, {result['precision']}, against {result['reference']}"
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{model}: {verdict}</title><style>{STYLE}</style></head><body>",
        f'<h1><span class="verdict {verdict}">{verdict.upper()}</span> {model}</h1>',
        f"<p>{escape(setting)}. Input sets: {result['input_sets']}.</p>",
        *(f"<p>{escape(finding)}</p>" for finding in result["findings"]),
        "<h2>Outputs</h2>",
        outputs_table(result["outputs"]),
        "<p><small>One ulp: the relative L2 by which the output of the reference itself moves when "
        "its inputs change in the last bit.</small></p>",
    ]
    if result["layers"]:
        parts += layer_sections(result["layers"], result["layer_bound"])
    return "\n".join([*parts, "</body></html>\n"])


def main() -> None:
    folder = Path(sys.argv[1])
    result = json.loads((folder / "request.json").read_bytes())
    (folder / "report.html").write_text(page(result), encoding="utf-8")


if __name__ == "__main__":
    main()
