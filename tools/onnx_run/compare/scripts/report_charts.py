"""The charts of the report, as SVG."""

import math
import sys
from html import escape
from typing import Any

Json = dict[str, Any]

INFINITE = sys.float_info.max  # How onnx-run writes infinity in JSON.
WIDTH, HEIGHT = 960, 260
LEFT, RIGHT, TOP, BOTTOM = 60, 16, 24, 40
# Far below float32's precision, and far above any use.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -10, 3


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return "inf" if value >= INFINITE else f"{value:.3g}"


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
        return f"<title>{index}. {escape(self.layers[index]['title'])}: {text}</title>"

    def mark(self, index: int, text: str) -> None:
        x = self.x(index)
        anchor = "start" if x < WIDTH / 2 else "end"
        self.parts.append(
            f'<line class="mark" x1="{x:.1f}" x2="{x:.1f}" y1="{TOP - 6}" y2="{self.y(0):.1f}"/>'
            f'<text x="{x:.1f}" y="{TOP - 10}" text-anchor="{anchor}">{escape(text)}</text>'
        )

    def svg(self) -> str:
        ticks = range(0, len(self.layers), math.ceil(len(self.layers) / 15))
        labels = [(self.x(index), HEIGHT - BOTTOM + 16, str(index)) for index in ticks]
        labels.append((WIDTH / 2, HEIGHT - 4, "layer, in the order of the run"))
        axis = [f'<text x="{x:.1f}" y="{y}" text-anchor="middle">{t}</text>' for x, y, t in labels]
        opening = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{self.label}">'
        return opening + "\n".join(self.parts + axis) + "</svg>"


def error_chart(layers: list[Json], bound: float, blamed: int | None) -> str:
    """On a log scale, with rows of their own for no error and for an infinite one."""
    series = {name: [x[name]["rel_l2"] for x in layers] for name in ("accumulated", "isolated")}
    errors = [bound, *series["accumulated"], *series["isolated"]]
    exponents = [math.log10(error) for error in errors if 0 < error < INFINITE] or [0]
    exponents = [min(max(exponent, LOWEST_EXPONENT), HIGHEST_EXPONENT) for exponent in exponents]
    lowest, highest = math.floor(min(exponents)) - 1, math.ceil(max(exponents)) + 1

    def fraction(error: float) -> float:
        exponent = max(math.log10(error), lowest + 1) if error > 0 else lowest
        return (min(exponent, highest) - lowest) / (highest - lowest)

    chart = Chart(layers, "Relative L2 error of each layer")
    chart.rule(0, "0")
    chart.rule(1, "inf")
    for exponent in range(lowest + 1, highest, math.ceil((highest - lowest) / 9)):
        chart.rule((exponent - lowest) / (highest - lowest), f"1e{exponent}")
    chart.rule(fraction(bound), "", "bound")
    if blamed is not None:
        chart.mark(blamed, f"layer {blamed}")
    radius = 2.5 if len(layers) < 150 else 1.3
    for name, values in series.items():
        points = [(chart.x(i), chart.y(fraction(error))) for i, error in enumerate(values)]
        # Isolated errors are independent of each other, so no line joins them.
        if name == "accumulated":
            path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
            chart.parts.append(f'<polyline class="{name}" points="{path}"/>')
        for index, (x, y) in enumerate(points):
            tooltip = chart.tooltip(index, f"{name} {number(values[index])}")
            chart.parts.append(
                f'<circle class="{name}" cx="{x:.1f}" cy="{y:.1f}" r="{radius}">{tooltip}</circle>'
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
