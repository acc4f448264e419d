"""Results as Markdown."""

import statistics
from collections.abc import Callable, Sequence

from suite import SUITE

from benchmarking.results import OURS, Measurement, Results

# Each of our columns, with those that it is compared to.
RATIOS = [
    ("onnxcl fp32", "pytorch fp32"),
    ("onnxcl tf32", "pytorch tf32"),
    ("onnxcl fp16", "pytorch fp16"),
    ("onnxcl fp16", "torch.compile fp16"),
    ("onnxcl fp32", "onnxruntime fp32"),
]


def title(subject: str) -> str:
    return SUITE[subject].title if subject in SUITE else subject


def render(results: Results) -> str:
    models = results.of("models")
    ours = [measurement for measurement in models if measurement.runtime == OURS]
    sections = {
        "Median milliseconds": _pivot(models, _field("median_ms", ".3f")),
        "Time ratios (below 1 is faster)": _ratios(models),
        "Relative L2 error against onnxruntime": _pivot(models, _field("rel_l2", ".1e")),
        "Launches": _pivot(ours, _field("launches", ".0f")),
        "Decoder, median milliseconds": _pivot(results.of("decoder"), _field("median_ms", ".3f")),
        "Decoder, launches": _pivot(results.of("decoder"), _field("launches", ".0f")),
        "MatMul, 10¹² operations a second": _pivot(results.of("matmul"), _field("tera_ops", ".4g")),
        "Process start to exit, one run": _pivot(results.of("startup"), _startup),
        "Peak host memory above a one-node model": _pivot(results.of("memory"), _memory),
        "Failures": _failures(results.measurements),
    }
    setup = "; ".join(f"{name}: {value}" for name, value in results.setup.items())
    parts = [f"### {heading}\n\n{body}" for heading, body in sections.items() if body]
    return "\n\n".join([setup, *parts]) + "\n"


def _table(rows: Sequence[Sequence[str]]) -> str:
    if len(rows) < 2:
        return ""
    rule = ["---", *["---:"] * (len(rows[0]) - 1)]
    return "\n".join("| " + " | ".join(row) + " |" for row in [rows[0], rule, *rows[1:]])


def _field(name: str, style: str) -> Callable[[dict[str, float]], str]:
    return lambda values: format(values[name], style) if name in values else ""


def _startup(values: dict[str, float]) -> str:
    floor = f" (one node: {values['cold_floor_s']:.2f} s)" if "cold_floor_s" in values else ""
    return f"{values['cold_s']:.2f} s with empty caches{floor}, {values['warm_s']:.2f} s warm"


def _memory(values: dict[str, float]) -> str:
    extra = values["extra_bytes"]
    return f"{extra / 1e6:.0f} MB, {extra / values['file_bytes']:.2f} times the file"


def _pivot(measurements: Sequence[Measurement], show: Callable[[dict[str, float]], str]) -> str:
    cells: dict[tuple[str, str], str] = {}
    for measurement in measurements:
        text = "failed" if measurement.error else show(measurement.values)
        if text:
            mark = " (wrong output)" if measurement.wrong else ""
            cells[measurement.subject, measurement.column] = text + mark
    subjects = dict.fromkeys(subject for subject, _ in cells)
    columns = dict.fromkeys(column for _, column in cells)
    rows = [
        [title(subject), *(cells.get((subject, column), "") for column in columns)]
        for subject in subjects
    ]
    return _table([["", *columns], *rows])


def _ratios(measurements: Sequence[Measurement]) -> str:
    times = {
        (measurement.subject, measurement.column): measurement.values["median_ms"]
        for measurement in measurements
        if not measurement.error and not measurement.wrong
    }
    rows = [["", "models", "geometric mean", "worst"]]
    for ours, peer in RATIOS:
        ratios = {
            name: times[name, ours] / times[name, peer]
            for name in SUITE
            if (name, ours) in times and (name, peer) in times
        }
        if ratios:
            worst = max(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            summary = [f"{mean:.2f}", f"{ratios[worst]:.2f} ({title(worst)})"]
            rows.append([f"{ours} / {peer}", str(len(ratios)), *summary])
    for model in SUITE.values():
        int8 = times.get((model.name, "onnxcl int8"))
        fp16 = times.get((model.quantized_from or "", "onnxcl fp16"))
        if int8 and fp16:
            ratio = f"{int8 / fp16:.2f}"
            rows.append(["onnxcl int8 / onnxcl fp16", "1", ratio, f"{ratio} ({model.title})"])
    return _table(rows)


def _failures(measurements: Sequence[Measurement]) -> str:
    return "\n".join(
        f"- {title(failed.subject)}, {failed.column}: {' '.join(failed.error.split())[:300]}"
        for failed in measurements
        if failed.error
    )
