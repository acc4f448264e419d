"""Draws the result of `onnx-run compare` as one HTML page with no scripts or links.

Usage: report.py FOLDER. Reads request.json (what --json prints) and writes report.html.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from html import escape
from itertools import takewhile
from pathlib import Path
from typing import Any

from report_charts import error_chart, number, time_chart

Json = dict[str, Any]

LISTED_ROWS = 5
LISTED_NODES = 3

STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e;
  --accumulated: #0969da; --isolated: #bf6a02; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 1em auto; padding: 0 1em; }
h1 { font-size: 1.4em; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.15em; margin-top: 1.4em; }
p, li { overflow-wrap: anywhere; }
p { margin: .5em 0; }
.quiet { opacity: .65; }
summary { cursor: pointer; }
body > details { margin: .6em 0; }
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
.mark { stroke: var(--bad); }
.grid { stroke: var(--line); }
.bound { stroke: var(--bad); stroke-dasharray: 6 4; }
.accumulated { stroke: var(--accumulated); fill: var(--accumulated); color: var(--accumulated); }
.isolated { stroke: var(--isolated); fill: var(--isolated); color: var(--isolated); }
svg polyline { fill: none !important; stroke-width: 1; }
"""


def folded(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>{content}</details>"


def table(header: Sequence[str], rows: Iterable[tuple[bool, Sequence[str]]]) -> str:
    """Each row is whether to mark it, and its cells as HTML."""
    lines = ["<tr>" + "".join(f"<th>{cell}</th>" for cell in header) + "</tr>"]
    for marked, cells in rows:
        opening = '<tr class="bad">' if marked else "<tr>"
        lines.append(opening + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
    return '<div class="scroll"><table>' + "\n".join(lines) + "</table></div>"


def common_scope(names: Sequence[str]) -> str:
    """What all the names begin with, up to a slash."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    return "".join(level[0] + "/" for level in takewhile(lambda x: len(set(x)) == 1, levels))


def nodes_cell(layer: Json, dropped: str) -> str:
    names = [node["name"].removeprefix(dropped) for node in layer["nodes"]]
    scope = common_scope(names)
    parts = []
    for name, node in zip(names, layer["nodes"], strict=True):
        short = name.removeprefix(scope)
        parts.append(escape(short if node["op"] in short else f"{short} ({node['op']})"))
    opening = f'<span class="quiet">{escape(scope)}</span>'
    if len(parts) <= LISTED_NODES:
        return opening + (" + ".join(parts) or escape(layer["name"]))
    return folded(f"{opening}{parts[-1]} + {len(parts) - 1} more", " + ".join(parts))


def outputs_table(outputs: list[Json]) -> str:
    def cells(output: Json) -> list[str]:
        agreement = output["top_k_agreement"]
        return [
            escape(output["name"]),
            number(output["rel_l2"]),
            number(output["max_abs_error"]),
            f"{output['cosine']:.6f}",
            "-" if agreement is None else f"{agreement:.0%}",
            f"{output['nan']} / {output['inf']}",
            number(output["steps"]),
            number(output["one_ulp_rel_l2"]),
            escape(output["bound"]),
        ]

    header = ["Output", "Rel. L2", "Max error", "Cosine", "Top-k", "NaN / Inf", "Steps", "One ulp"]
    return table([*header, "Bound"], ((not output["passed"], cells(output)) for output in outputs))


def outputs_section(outputs: list[Json]) -> list[str]:
    worst = sorted(outputs, key=lambda output: (output["passed"], -output["rel_l2"]))
    parts = ["<h2>Outputs</h2>", outputs_table(worst[:LISTED_ROWS])]
    if len(outputs) > LISTED_ROWS:
        parts.append(folded(f"All {len(outputs)} outputs", outputs_table(outputs)))
    parts.append(
        '<p class="quiet"><small>One ulp: the relative L2 by which the output of the reference '
        "itself moves when its inputs change in the last bit.</small></p>"
    )
    return parts


def layers_table(result: Json, indices: Iterable[int]) -> str:
    layers = result["layers"]
    dropped = common_scope([node["name"] for layer in layers for node in layer["nodes"]])
    effects = {suspect["layer"]: suspect["effect"] for suspect in result["suspects"]}

    def cells(index: int) -> list[str]:
        layer = layers[index]
        kernels = escape(", ".join(layer["kernels"]))
        return [
            nodes_cell(layer, dropped),
            str(index),
            number(effects.get(index)),
            number(layer["isolated"]["rel_l2"]),
            number(layer["accumulated"]["rel_l2"]),
            layer["type"],
            number(layer["largest_value"]),
            f'<span title="{kernels}">{layer["time_ms"]:.3f}</span>',
        ]

    nodes = f'Nodes <span class="quiet">in {escape(dropped)}</span>' if dropped.strip("/") else ""
    header = [nodes or "Nodes", "Layer", "Effect", "Isolated", "Accumulated", "Stored as"]
    rows = ((layers[index]["diverges"], cells(index)) for index in indices)
    return table([*header, "Largest", "ms"], rows)


def layer_sections(result: Json) -> list[str]:
    layers = result["layers"]
    title = "Suspects, by their effect on the outputs"
    listed = [suspect["layer"] for suspect in result["suspects"]]
    if result["verdict"]["cause"] == "overflow":
        title = "Layers that overflow"
        listed = [index for index, layer in enumerate(layers) if layer["overflows"]]
    blamed = listed[0] if listed else None
    if not listed:
        title = "Layers with the largest isolated error"
        listed = sorted(range(len(layers)), key=lambda i: -layers[i]["isolated"]["rel_l2"])
    return [
        error_chart(layers, result["layer_bound"], blamed),
        '<p class="quiet"><small>Relative L2: <b class="accumulated">accumulated</b> in the real '
        'run, and <b class="isolated">isolated</b>, with each layer fed the inputs of the '
        "reference. The dashed line is the bound.</small></p>",
        f"<h2>{title}</h2>",
        layers_table(result, listed[:LISTED_ROWS]),
        folded(f"All {len(layers)} layers", layers_table(result, range(len(layers)))),
        folded("Time per layer (ms)", time_chart(layers)),
    ]


def items(texts: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(text)}</li>" for text in texts) + "</ul>"


def page(result: Json) -> str:
    outcome = "passed" if result["passed"] else "failed"
    verdict = result["verdict"]
    model = escape(result["model"])
    setting = f"{result['device']}, {result['precision']}, against {result['reference']}"
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{model}: {outcome}</title><style>{STYLE}</style></head><body>",
        f'<h1><span class="verdict {outcome}">{outcome.upper()}</span> ',
        f"{escape(verdict['headline'])}</h1>",
        f'<p class="quiet"><small>{model} on {escape(setting)}. ',
        f"Input sets: {result['input_sets']}.</small></p>",
        f"<p>{escape(verdict['reason'])}</p>",
    ]
    if verdict["next_step"]:
        parts.append(f"<p><b>Next:</b> {escape(verdict['next_step'])}</p>")
    if result["layers"]:
        parts += layer_sections(result)
    if result["fix"] and result["fix"]["fp32_nodes"]:
        kept = result["fix"]["fp32_nodes"]
        parts.append(folded(f"Nodes kept in float32: {len(kept)}", items(kept)))
    if result["findings"]:
        parts += ["<h2>Evidence</h2>", items(result["findings"])]
    return "\n".join([*parts, *outputs_section(result["outputs"]), "</body></html>\n"])


def main() -> None:
    folder = Path(sys.argv[1])
    result = json.loads((folder / "request.json").read_bytes())
    (folder / "report.html").write_text(page(result), encoding="utf-8")


if __name__ == "__main__":
    main()
