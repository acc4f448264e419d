"""Puts the models to be timed in the work folder, unless they are there already."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import model_folder
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from suite import SUITE

IR_VERSION = 8
# Only these rows of a product are checked. The step is odd, so they fall all over a tile.
CHECKED_ROWS = slice(None, None, 61)
MATMUL_TYPES: dict[str, Any] = {"fp32": np.float32, "fp16": np.float16, "int8": np.int8}


@dataclass(frozen=True)
class MatMul:
    size: int
    precision: str
    # Whether B is a weight, which may be packed once, or an input.
    constant_b: bool

    @property
    def subject(self) -> str:
        return f"{self.size}³, B {'constant' if self.constant_b else 'an input'}"

    def folder(self, work: Path) -> Path:
        return (
            work
            / f"product-{self.size}-{self.precision}-{'weight' if self.constant_b else 'input'}"
        )

    def operands(self) -> tuple[NDArray[Any], NDArray[Any]]:
        random = np.random.default_rng(0)
        shape = (2, self.size, self.size)
        both: NDArray[Any]
        if self.precision == "int8":
            both = random.integers(-127, 128, shape, dtype=np.int8)
        else:
            both = random.standard_normal(shape, dtype=np.float32)
        both = both.astype(MATMUL_TYPES[self.precision], copy=False)
        return both[0], both[1]


def prepare(work: Path, models: Sequence[str], products: Sequence[MatMul]) -> None:
    """A model whose export fails stays incomplete, and is reported when it is timed."""
    work.mkdir(parents=True, exist_ok=True)
    exports = _start_exports(work, models)
    for product in products:
        _write_matmul(product, product.folder(work))
    for export in exports:
        export.wait()


def write_one_node(work: Path) -> Path:
    folder = work / "one-node"
    ones = np.ones(16, dtype=np.float32)
    _write_model(folder, [helper.make_node("Relu", ["x"], ["y"])], {"x": ones}, {}, ones)
    return folder


def _start_exports(work: Path, models: Sequence[str]) -> list["subprocess.Popen[bytes]"]:
    # An int8 model shares a process with the one that it is made from.
    groups: dict[str, list[str]] = {}
    for name in models:
        if not model_folder.is_complete(work / name):
            groups.setdefault(SUITE[name].quantized_from or name, []).append(name)
    threads = max(1, 2 * len(os.sched_getaffinity(0)) // max(2, len(groups)))
    command = [sys.executable, "-m", "export_suite", f"--output={work}", f"--threads={threads}"]
    return [
        subprocess.Popen([*command, "--models", *names], stdout=sys.stderr)
        for names in groups.values()
    ]


def _write_matmul(product: MatMul, folder: Path) -> None:
    if (folder / "checked_rows.npy").exists():
        return
    a, b = product.operands()
    is_integer = product.precision == "int8"
    inputs, weights = ({"a": a}, {"b": b}) if product.constant_b else ({"a": a, "b": b}, {})
    rows = np.arange(product.size)[CHECKED_ROWS]
    # Reading the whole product back would leave the GPU idle for so long that the next launch
    # starts late, which the peers' launches do not.
    nodes = [
        helper.make_node("MatMulInteger" if is_integer else "MatMul", ["a", "b"], ["product"]),
        helper.make_node("Gather", ["product", "rows"], ["y"]),
    ]
    like = a[rows].astype(np.int32) if is_integer else a[rows]
    _write_model(folder, nodes, inputs, {**weights, "rows": rows}, like)
    np.save(folder / "checked_rows.npy", a[CHECKED_ROWS].astype(np.float64) @ b.astype(np.float64))


def _write_model(
    folder: Path,
    nodes: Sequence[onnx.NodeProto],
    inputs: model_folder.Feeds,
    weights: model_folder.Feeds,
    output_like: NDArray[Any],
) -> None:
    def declare(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element_type, array.shape)

    graph = helper.make_graph(
        nodes,
        nodes[0].op_type,
        [declare(name, array) for name, array in inputs.items()],
        [declare("y", output_like)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", model_folder.OPSET)]
    folder.mkdir(exist_ok=True)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    onnx.save(model, str(folder / "model.onnx"))
    model_folder.write_tensors(folder, "input", inputs)
