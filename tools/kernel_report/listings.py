"""Turns each compiler's listing into figures. All are static counts: nothing runs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass
class Figures:
    instructions: int
    # Of 32 bits for each work-item; on Intel, of 32 bytes for each thread.
    registers: int
    # Accesses on Mali and Adreno, bytes on AMD and Intel.
    private: int
    # Of the innermost loop with the most multiply-adds. No-ops do not count.
    loop_instructions: int = 0
    loop_multiply_adds: int = 0
    # Those that sum in half; on Mali, only those that take a pair.
    loop_half_multiply_adds: int = 0
    # Mali: how long each unit is busy in one turn of that loop.
    loop_cycles: dict[str, float] = field(default_factory=dict)


@dataclass
class Instruction:
    text: str
    repeats: int = 1
    # The position that it may branch to.
    target: int | None = None


def count(code: Sequence[Instruction], pattern: str = "") -> int:
    return sum(one.repeats for one in code if re.match(pattern, one.text))


def inner_loop(code: Sequence[Instruction], multiply_add: str) -> Sequence[Instruction]:
    loops = [
        (one.target, end)
        for end, one in enumerate(code)
        if one.target is not None and one.target <= end
    ]
    innermost = [
        code[start : end + 1]
        for start, end in loops
        if not any(start < other and until <= end for other, until in loops)
    ]
    return max(innermost, key=lambda loop: count(loop, multiply_add), default=[])


def labelled_code(lines: Sequence[str], branch: str) -> list[Instruction]:
    """From instructions and `label:` lines. The group of `branch` is where one leads."""
    labels: dict[str, int] = {}
    code: list[Instruction] = []
    for line in lines:
        if line.endswith(":"):
            labels[line[:-1]] = len(code)
        elif line:
            code.append(Instruction(line))
    for one in code:
        if found := re.search(branch, one.text):
            one.target = labels.get(found[1])
    return code


def last_number(pattern: str, text: str) -> int:
    return int((re.findall(pattern, text) or [0])[-1])


def summarize(
    code: Sequence[Instruction], registers: int, private: int, multiply_add: str, in_half: str
) -> Figures:
    loop = inner_loop(code, multiply_add)
    working = r"(?!nop|NOP|s_nop|sync\.nop)"
    return Figures(
        count(code, working),
        registers,
        private,
        count(loop, working),
        count(loop, multiply_add),
        count(loop, in_half),
    )


def read_adreno(listing: str) -> Figures:
    # Rusticl builds a general form of each kernel, and then the one for its stated group size.
    text = listing.replace("MESA: info: ", "").split("Native code for")[-1]
    lines = [line for line in text.splitlines()[1:] if not line.startswith((";", "@"))]
    code = labelled_code(lines, r"#(l\d+)")
    for one in code:
        one.repeats += last_number(r"\(rpt(\d)\)", one.text)
        one.text = re.sub(r"^(\(\w+\) ?)*", "", one.text)
    registers = 4 * last_number(r"(\d+) full", text)
    return summarize(code, registers, count(code, "ldp|stp"), r"mad\.f|dp4acc", r"mad\.f16")


# Instructions that each unit of a Mali-G610 finishes in a cycle, as Mesa's own statistics assume.
MALI_UNITS = {
    "fma": (r"FMA|FADD|V2F32_TO_V2F16|IDP", 64),
    "sfu": (r"IMUL|[LR]SHIFT|FRCP|FRSQ|FEXP|FLOG|FSIN|FCOS|CLPER|CLZ|POPCOUNT|MUX", 16),
    "load": (r"LOAD|STORE|LD_|ST_|ATOM|LEA_", 1),
    "texture": (r"TEX", 8),
}
MALI_OTHERS_PER_CYCLE = 64


def mali_cycles(code: Sequence[Instruction]) -> dict[str, float]:
    cycles = {unit: count(code, names) / rate for unit, (names, rate) in MALI_UNITS.items()}
    others = count(code) - sum(count(code, names) for names, _ in MALI_UNITS.values())
    return {**cycles, "cvt": others / MALI_OTHERS_PER_CYCLE}


def read_mali(listing: str) -> Figures:
    text = listing.split("shader: MESA_SHADER_KERNEL\n")[-1]
    code = [Instruction(line) for line in re.findall(r"^   ([A-Z].*)", text, re.MULTILINE)]
    for position, one in enumerate(code):
        if found := re.match(r"BRANCH.*offset:(-?\d+)", one.text):
            one.target = position + 1 + int(found[1])
    # Arrays in private memory are not among the spills.
    private = len(re.findall(r"@(?:load|store)_scratch", text))
    private += last_number(r"(\d+):\d+ spills", text) + last_number(r":(\d+) spills", text)
    registers = last_number(r"(\d+) registers used", text)
    multiply_add = r"FMA\.|IDP"
    figures = summarize(code, registers, private, multiply_add, r"FMA\.v2f16")
    if loop := inner_loop(code, multiply_add):
        figures.loop_cycles = mali_cycles(loop)
    return figures


def read_amd(listing: str) -> Figures:
    lines = [line.partition(";")[0].strip() for line in listing.splitlines()]
    kept = [line for line in lines if re.match(r"\.LBB\w+:|[a-z]+_\w+( |$)", line)]
    return summarize(
        labelled_code(kept, r"^s_c?branch\w* (\S+)"),
        last_number(r"; NumVgprs: (\d+)", listing),
        last_number(r"; ScratchSize: (\d+)", listing),
        r"v_(pk_)?(fma|ma[cd]\w*_f|dot)",
        r"v_(pk_)?fmac?_f16",
    )


def read_intel(listing: str) -> Figures:
    lines = [line.partition("//")[0].strip() for line in listing.splitlines()]
    kept = [re.sub(r"^\([^)]*\)\s*", "", line) for line in lines]
    private = last_number(r"//\.spill size (\d+)", listing)
    private += last_number(r"//\.private memory size (\d+)", listing)
    return summarize(
        labelled_code(kept, r"^(?:while|jmpi|goto).* (\w+)$"),
        last_number(r"numGRF=(\d+)", listing),
        private,
        r"mad .*:h?f |dp4a",
        r"mad \S+ +\S+:hf ",
    )


Reader = Callable[[str], Figures]
