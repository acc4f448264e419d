"""Reports what GPU compilers make of the kernels that models would launch. Nothing runs.

The exit status is 1 if a program does not build.
"""

import argparse
import dataclasses
import json
import re
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

from .compilers import COMPILERS, listings_of
from .plans import Program, Workload, dump_programs, standard_workloads, workload_of

PRECISIONS = ["fp32", "fp16", "fp16-fast"]
Row = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/kernel-report", description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=Path, help="models, their folders, or files of --dump-kernels")
    add(
        "--standard",
        action="store_true",
        help=f"implied without paths. {standard_workloads.__doc__}",
    )
    add("--target", action="append", choices=COMPILERS, help="default: each")
    add("--precision", action="append", choices=PRECISIONS, help="default: each")
    add("--only", default="", metavar="REGEX", help="the kernel variants to build")
    add("--flags", default="", help="more for onnx-run, as in --flags='--variant winograd'")
    add("--keep", type=Path, metavar="DIR", help="for the sources and the machine code")
    add("--json", action="store_true")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
    return arguments


def report(target: str, programs: list[Program], folder: Path) -> list[Row]:
    compiler = COMPILERS[target]
    texts = listings_of(target, [program.source for program in programs])
    rows = []
    for program, text in zip(programs, texts, strict=True):
        (folder / program.source.name).with_suffix(".listing").write_text(text)
        row: Row = {"target": target, "file": program.source.name, "variant": program.variant}
        row |= {"parameters": program.parameters, "users": program.users}
        is_built = compiler.mark in text
        rows.append(
            row | (dataclasses.asdict(compiler.read(text)) if is_built else {"error": text})
        )
    return rows


def describe_loop(row: Row) -> str:
    multiply_adds, length = row["loop_multiply_adds"], row["loop_instructions"]
    if not multiply_adds:
        return ""
    text = f"{multiply_adds}/{length} = {multiply_adds / length:.0%}"
    text += " half" if row["loop_half_multiply_adds"] == multiply_adds else ""
    return text + "".join(f" {unit} {cycles:.2f}" for unit, cycles in row["loop_cycles"].items())


def print_table(target: str, rows: list[Row]) -> None:
    built = [row for row in rows if "error" not in row]
    table = [["file", "parameters", "instructions", "registers", "private", "inner loop"]]
    for row in built:
        numbers = [str(row[name]) for name in ("instructions", "registers", "private")]
        table.append([row["file"], row["parameters"], *numbers, describe_loop(row)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print(f"{target}:")
    for cells in table:
        print("  " + "  ".join(map(str.ljust, cells, widths)).rstrip())
    for row in rows:
        if "error" in row:
            print(f"  {row['file']} does not build: {row['error'][-2000:]}")
    print(f"  {sum(row['private'] > 0 for row in built)} of {len(built)} use private memory\n")


def main(arguments: argparse.Namespace, work: Path) -> int:
    sources = [path for path in arguments.paths if path.suffix == ".cl"]
    workloads: list[Workload] = [workload_of(x) for x in arguments.paths if x not in sources]
    if arguments.standard or not arguments.paths:
        workloads += standard_workloads(work)
    precisions, flags = arguments.precision or PRECISIONS, shlex.split(arguments.flags)
    rows: list[Row] = []
    for target in arguments.target or COMPILERS:
        folder = (arguments.keep or work) / target
        folder.mkdir(parents=True, exist_ok=True)
        programs = [Program(source, source.stem.partition("-")[0]) for source in sources]
        programs += dump_programs(workloads, target, precisions, flags, folder)
        wanted = [program for program in programs if re.search(arguments.only, program.variant)]
        found = report(target, wanted, folder)
        if not arguments.json:
            print_table(target, found)
        rows += found
    if arguments.json:
        print(json.dumps(rows, indent=1))
    return int(any("error" in row for row in rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(parse_arguments(), Path(temporary)))
