"""Checks onnxcl's outputs on the speed suite, and times it beside every installed peer.

Writes results.json, results.md and results.svg. The exit status is 1 if onnxcl failed or gave a
wrong output; a peer's failure is only reported.
"""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import itertools
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import model_folder
from suite import SUITE

from benchmarking import chart, decoding, peers, results, tables, workloads
from benchmarking.ours import OnnxRun
from benchmarking.results import OURS, Measurement, Results

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_PARTS = ["models", "matmul", "startup", "memory"]
PARTS = [*DEFAULT_PARTS, "decoder"]
PRECISIONS = ["fp32", "tf32", "fp16", "int8"]
DEFAULT_PEERS = ["pytorch", "onnxruntime", "clblast"]
STARTUP_MODEL = "resnet50"
MEMORY_MODEL = "bert-base"
GPU_RUNS = 100
CPU_RUNS = 5
FAILURES = (RuntimeError, ValueError, OSError, ZeroDivisionError, subprocess.TimeoutExpired)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=DEFAULT_PARTS, help="default: all but decoder")
    add("--models", nargs="+", choices=SUITE, default=list(SUITE), help="default: all")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="default: all")
    add(
        "--peers",
        nargs="*",
        choices=peers.MODULES,
        default=DEFAULT_PEERS,
        help="default: all but torch.compile, which takes minutes; no names means none",
    )
    add("--peers-only", action="store_true", help="do not time onnxcl")
    add("--export-only", action="store_true", help="fill the work folder and stop")
    add("--render", nargs="+", type=Path, metavar="JSON", help="only join and draw saved results")
    add("--onnx-run", type=Path, default=ROOT / "build/release/onnx-run", metavar="PROGRAM")
    add("--device", help="as for onnx-run")
    add("--flags", default="", help="more for onnx-run, as in --flags='--disable-pass NAME'")
    add("--runs", type=int, help=f"default: {GPU_RUNS} on a GPU, else {CPU_RUNS}")
    add("--profile", action="store_true", help="save each launch's time in OUTPUT/profiles")
    add("--matmul-size", type=int, default=4096, metavar="N")
    add("--timeout", type=int, default=300, metavar="SECONDS", help="for one measurement")
    add("--work", type=Path, default=model_folder.DOWNLOADS / "suite", help="keeps the models")
    add("--output", type=Path, default=ROOT / "build/benchmark", help="gets the results")
    return parser.parse_args()


def model_cases(arguments: argparse.Namespace) -> list[tuple[str, str]]:
    """Pairs of a model and a precision."""
    return [
        (name, precision)
        for name in (arguments.models if "models" in arguments.parts else [])
        for precision in arguments.precisions
        if (precision == "int8") == (SUITE[name].quantized_from is not None)
    ]


def matmul_cases(arguments: argparse.Namespace) -> list[workloads.MatMul]:
    return [
        workloads.MatMul(arguments.matmul_size, precision, constant_b)
        for precision in (arguments.precisions if "matmul" in arguments.parts else [])
        if precision in workloads.MATMUL_TYPES
        for constant_b in (True, False)
    ]


def needed_models(arguments: argparse.Namespace) -> list[str]:
    names = [name for name, _ in model_cases(arguments)]
    names += [STARTUP_MODEL] if "startup" in arguments.parts else []
    names += [MEMORY_MODEL] if "memory" in arguments.parts else []
    return list(dict.fromkeys(names))


def attempt(
    part: str, subject: str, precision: str, measure: Callable[[], dict[str, float]]
) -> Measurement:
    try:
        return Measurement(part, subject, OURS, precision, measure())
    except FAILURES as error:
        return Measurement(part, subject, OURS, precision, error=str(error))


def measure_ours(ours: OnnxRun, arguments: argparse.Namespace) -> Iterator[Measurement]:
    for name, precision in model_cases(arguments):
        yield attempt("models", name, precision, partial(ours.time_model, name, precision))
    for case in matmul_cases(arguments):
        yield attempt("matmul", case.subject, case.precision, partial(ours.time_matmul, case))
    if "startup" in arguments.parts:
        yield attempt("startup", STARTUP_MODEL, "fp32", partial(ours.time_startup, STARTUP_MODEL))
    if "memory" in arguments.parts:
        yield attempt("memory", MEMORY_MODEL, "fp32", partial(ours.measure_memory, MEMORY_MODEL))


def peer_jobs(arguments: argparse.Namespace, device_name: str, runs: int) -> list[peers.Job]:
    model_peers = {
        "fp32": ["pytorch", "onnxruntime"],
        "tf32": ["pytorch"],
        "fp16": ["pytorch", "torch.compile"],
        "int8": ["onnxruntime"],
    }
    cases = [
        ("models", name, runtime, precision)
        for name, precision in model_cases(arguments)
        for runtime in model_peers[precision]
    ]
    cases += [
        ("matmul", case.subject, runtime, case.precision)
        for case in matmul_cases(arguments)
        if case.constant_b
        for runtime in (["pytorch", "clblast"] if case.precision == "fp32" else ["pytorch"])
    ]
    cases += [
        ("decoder", step, runtime, precision)
        for runtime, precision in [
            *((OURS, name) for name in decoding.BITS),
            ("torch.compile", "fp16"),
        ]
        for step in (decoding.STEPS if "decoder" in arguments.parts else [])
    ]
    installed = [] if arguments.peers_only else [OURS]
    installed += [name for name in arguments.peers if peers.is_available(name, device_name)]
    make_job = partial(
        peers.Job,
        work=str(arguments.work),
        device_name=device_name,
        runs=runs,
        matmul_size=arguments.matmul_size,
        timeout=arguments.timeout,
    )
    jobs = [make_job(*case) for case in cases if case[2] in installed]
    # One runtime after another, so that none finds another's threads still spinning.
    return sorted(jobs, key=lambda job: installed.index(job.runtime))


def describe_setup(ours: OnnxRun, device: dict[str, Any]) -> dict[str, str]:
    setup = {
        "device": device["name"],
        "device type": device["type"],
        "driver": device["driver_version"],
        "host cores": str(len(os.sched_getaffinity(0))),
        OURS: ours.version(),
    }
    for package in ("torch", "onnxruntime"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            setup[package] = importlib.metadata.version(package)
    return setup


def measure(arguments: argparse.Namespace) -> Results:
    flags = shlex.split(arguments.flags)
    flags += ["--device", arguments.device] if arguments.device else []
    ours = OnnxRun(arguments.onnx_run.resolve(), arguments.work, flags, arguments.timeout)
    device = ours.device(arguments.device)
    ours.runs = arguments.runs or (GPU_RUNS if device["type"].lower() == "gpu" else CPU_RUNS)
    ours.profiles = arguments.output / "profiles" if arguments.profile else None
    workloads.prepare(arguments.work, needed_models(arguments), matmul_cases(arguments))
    # The decoder is timed through the Python package, with the library that is beside onnx-run.
    os.environ["ONNXCL_BUILD"] = str(ours.program.parent)

    found = Results(describe_setup(ours, device))
    for measurement in itertools.chain(
        [] if arguments.peers_only else measure_ours(ours, arguments),
        peers.measure_all(peer_jobs(arguments, device["name"], ours.runs)),
    ):
        found.measurements.append(measurement)
        # Saved each time, so that an interrupted run keeps what it has.
        found.save(arguments.output / "results.json")
        values = [f"{name} {value:.4g}" for name, value in list(measurement.values.items())[:2]]
        outcome = measurement.error or ", ".join(values)
        print(f"{measurement.subject}, {measurement.column}: {outcome}", file=sys.stderr)
    return found


def write_report(found: Results, folder: Path) -> None:
    found.save(folder / "results.json")
    text = tables.render(found)
    (folder / "results.md").write_text(text, encoding="utf-8")
    print(text)
    if importlib.util.find_spec("matplotlib") is None:
        print("No chart: matplotlib is not installed", file=sys.stderr)
    else:
        chart.draw(found, folder / "results.svg")


def main() -> int:
    arguments = parse_arguments()
    if arguments.export_only:
        names = needed_models(arguments)
        workloads.prepare(arguments.work, names, matmul_cases(arguments))
        return 0 if all(model_folder.is_complete(arguments.work / name) for name in names) else 1
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
        found = results.load(arguments.render) if arguments.render else measure(arguments)
    except FAILURES as error:
        print(f"benchmark: {error}", file=sys.stderr)
        return 2
    write_report(found, arguments.output)
    ours = [measurement for measurement in found.measurements if measurement.runtime == OURS]
    return 1 if any(measurement.error or measurement.wrong for measurement in ours) else 0


if __name__ == "__main__":
    sys.exit(main())
