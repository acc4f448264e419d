"""Writes seeded random ONNX models with test data: random_graphs.py FOLDER FIRST_SEED COUNT."""

import sys
import warnings
from pathlib import Path

import basic_patterns
import layer_patterns
import range_patterns
from sketch import Sketch

DATA_SETS = 3
SMOOTH = basic_patterns.SMOOTH + layer_patterns.SMOOTH + range_patterns.WIDE
IN_FLOAT = SMOOTH + basic_patterns.JUMPING + layer_patterns.JUMPING
IN_HALF = SMOOTH + (range_patterns.WIDE + range_patterns.HALF_ONLY) * 2
# Patterns, tolerance and flags, which the seeds take in turn.
KINDS = [
    *[(IN_FLOAT, 2e-5, [])] * 3,
    (IN_HALF, 1e-2, ["--precision", "fp16"]),
    *[(IN_FLOAT, 2e-5, [])] * 2,
    (IN_HALF, 1e-2, ["--precision", "fp16-fast"]),
]


def input_shape(s):
    shape = [s.between(1, 6) for _ in range(s.choice([1, 2, 3, 3, 3, 4, 4, 4]))]
    for axis in range(len(shape)):
        if s.chance(0.25):
            # The second size reuses what the first compiled; 0 and 1 compile anew.
            shape[axis] = (s.between(2, 3), s.between(4, 6), s.choice([0, 1, 2, 3, 5]))
    return shape


def write_graph(folder, seed):
    patterns, tolerance, flags = KINDS[seed % len(KINDS)]
    s = Sketch(seed, DATA_SETS)
    s.pool.append(s.input(input_shape(s)))
    remaining = s.between(3, 9)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        while remaining > 0:
            operand = s.pool[-1] if s.chance(0.75) else s.choice(s.pool)
            remaining -= s.attempt(s.choice(patterns), operand)
    read = {name for node in s.nodes for name in node.input}
    outputs = [x for x in s.pool[1:] if x.name not in read or s.chance(0.08)]
    s.save(folder / f"seed_{seed}", outputs, tolerance, flags)


if __name__ == "__main__":
    first = int(sys.argv[2])
    for seed in range(first, first + int(sys.argv[3])):
        write_graph(Path(sys.argv[1]), seed)
