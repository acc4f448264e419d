"""Finds out whether rounding alone can explain a layer's error.

It runs the layer's nodes one at a time in onnxruntime, and disturbs the values between them by as
much as rounding does.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import onnx
from graphs import ONLY_MOVES_ELEMENTS, READS_NO_ELEMENTS, Model, name_of, names_read, quantizes
from onnx import TensorProto, helper

Json = dict[str, Any]
Values = dict[str, Any]
# Gives what a node is to read in place of a tensor.
Disturbance = Callable[[onnx.NodeProto, str, Any], Any]

# The smallest change of an input can change their results by a whole step.
BRANCHES = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal", "Sign", "Mod", "Cast"}
BRANCHES |= {"Floor", "Ceil", "Round", "ArgMax", "ArgMin", "TopK", "Hardmax", "ThresholdedRelu"}
BRANCHES |= {"Shrink", "QuantizeLinear", "DynamicQuantizeLinear"}
NEVER_ROUNDS = ONLY_MOVES_ELEMENTS | READS_NO_ELEMENTS | BRANCHES
NEVER_ROUNDS |= {"Concat", "Slice", "Split", "Gather", "Expand", "Tile", "Pad", "Where", "Abs"}
NEVER_ROUNDS |= {"Neg", "Relu", "Clip", "Min", "Max", "ReduceMin", "ReduceMax", "MaxPool"}
# Where their terms cancel, a result's error is that of the terms, however small the result.
SUMS = {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DFT", "STFT"}
SUMS |= {"ReduceSum", "ReduceMean", "CumSum"}
FLOAT_TYPES = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16}

SINGLE_ULP = 2.0**-23
HALF_ULP = 2.0**-11
# What a long float32 sum can be off by, relative to its terms: at worst, and typically.
SUM_NOISE = 1e-5
TYPICAL_SUM_NOISE = 1e-6
DRAWS = 2


def is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def signs(name: str, draw: int, shape: tuple[int, ...]) -> Any:
    """The same for each reader of a tensor, so that x - x stays 0."""
    random = np.random.default_rng([zlib.crc32(name.encode()), draw])
    return random.integers(0, 2, shape, np.int8) * 2 - 1


def distance(a: Any, b: Any) -> Any:
    """For each element. NaN matches NaN."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape:
        return np.zeros_like(b)
    gap = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gap)


def norm(value: Any) -> float:
    """Finite, so that JSON can hold it."""
    return float(np.linalg.norm(np.minimum(np.abs(value), 1e100)))


def finite(value: Any) -> Any:
    return np.nan_to_num(np.asarray(value, np.float64), posinf=0, neginf=0)


def branches(node: onnx.NodeProto) -> bool:
    if node.op_type == "Cast":
        return helper.get_node_attr_value(node, "to") not in FLOAT_TYPES
    return node.op_type in BRANCHES


class Doubt(NamedTuple):
    """By how much each element that a branch reads may be off."""

    branch: onnx.NodeProto
    name: str
    size: Any


def nudged(
    doubts: list[Doubt], shifts: list[Any], node: onnx.NodeProto, name: str, value: Any
) -> Any:
    for doubt, shift in zip(doubts, shifts, strict=True):
        if node is doubt.branch and name == doubt.name and value.shape == shift.shape:
            return np.asarray(value + shift, value.dtype)
    return value


class Layer:
    """The nodes that lead to one tensor, from `feeds`."""

    def __init__(self, model: Model, target: str, needed: set[str], feeds: Values) -> None:
        self.model = model
        self.target = target
        self.values = dict(feeds)
        self.weights = {name for name in needed - feeds.keys() if name in model.initializers}
        for name in self.weights:
            if model.initializers[name].data_type == TensorProto.FLOAT:
                self.values[name] = model.array(model.initializers[name])
        self.nodes = model.nodes_giving(needed - feeds.keys() - {""})
        self.sums = {node.output[0] for node in self.nodes if node.op_type in SUMS}
        self.sessions = []
        # The tensors that depend on the data, and those of them that rounding has touched.
        self.varying = set(feeds)
        self.rounded: set[str] = set()
        for node in self.nodes:
            inputs = self._inputs(node, self.values)
            self.sessions.append(self._session(node, inputs))
            self.values.update(self._step(self.sessions[-1], node, inputs))
            if node.op_type in READS_NO_ELEMENTS or self.varying.isdisjoint(inputs):
                continue
            self.varying.update(node.output)
            if node.op_type not in NEVER_ROUNDS or not self.rounded.isdisjoint(inputs):
                self.rounded.update(node.output)

    def run(self, disturb: Disturbance) -> Values:
        values = dict(self.values)
        for node, session in zip(self.nodes, self.sessions, strict=True):
            inputs = {
                name: disturb(node, name, value) if is_float(value) else value
                for name, value in self._inputs(node, values).items()
            }
            if any(value is not self.values[name] for name, value in inputs.items()):
                values.update(self._step(session, node, inputs))
        return values

    def _inputs(self, node: onnx.NodeProto, values: Values) -> Values:
        return {name: values[name] for name in names_read(node) if name in values}

    def _session(self, node: onnx.NodeProto, inputs: Values) -> Any:
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        stored = self.weights.intersection(names_read(node)) - inputs.keys()
        weights = [self.model.initializers[name] for name in stored]
        return self.model.session(part=helper.make_graph([node], "n", declared, outputs, weights))

    def _step(self, session: Any, node: onnx.NodeProto, inputs: Values) -> Values:
        names = [name for name in node.output if name]
        return dict(zip(names, session.run(names, inputs), strict=True))


class Examination:
    def __init__(self, layer: Layer, precision: str, input_errors: Mapping[str, float]) -> None:
        """`input_errors` is the largest error of each earlier layer; empty if they were exact."""
        self.layer = layer
        self.is_exact = precision == "fp32" and not input_errors
        self.stores_halves = precision.startswith("fp16")
        self.ulp = SINGLE_ULP if precision == "fp32" else HALF_ULP
        self.input_errors = input_errors
        self.result = layer.values[layer.target]
        self.noisy_runs = [layer.run(self._rounding(draw)) for draw in range(DRAWS)]

    def findings(self, ours: Any, theirs: Any) -> Json:
        """Sizes are relative to the L2 of the layer's error."""
        error = distance(ours, theirs)
        total = norm(error) or 1.0
        results = (self._stored(run[self.layer.target]) for run in self.noisy_runs)
        moved = max(norm(distance(result, self.result)) for result in results)
        findings: Json = {"rounding": moved / total, "branch": None}
        doubts = [
            Doubt(node, name, self._doubt(node, name)) for node, name in self._branch_inputs()
        ]
        if doubts:
            reaches = [self._reach([doubt]) for doubt in doubts]
            # One jump can move a value onto the edge of the next.
            together = self._reach(doubts) if len(doubts) > 1 else 0
            explained = error <= 2 * np.maximum(sum(reaches), together)
            node, name, _ = doubts[np.argmax([norm(np.minimum(x, error)) for x in reaches])]
            findings["branch"] = {
                "name": name_of(node),
                "op": node.op_type,
                "tensor": name,
                "elements": int(np.count_nonzero(explained & (error > error.max() / 100))),
                "unexplained": norm(np.where(explained, 0, error)) / total,
            }
        return findings

    def _stored(self, value: Any) -> Any:
        if self.stores_halves and value.dtype == np.float32:
            # Masks and other large values are kept in float32, or found as overflows.
            halves = value.astype(np.float16)
            return np.where(np.isfinite(halves), halves, value).astype(np.float32)
        return value

    def _noisy(self, node: onnx.NodeProto, name: str, value: Any, draw: int) -> Any:
        if name not in self.layer.varying:
            return self._stored(value) if value.ndim > 1 else value
        size = self.input_errors.get(name, 0)
        if name in self.layer.sums and value.size:
            size = size + TYPICAL_SUM_NOISE * norm(finite(value)) / np.sqrt(value.size)
        if node.op_type not in NEVER_ROUNDS:
            size = size + np.abs(finite(value)) * max(self.ulp, float(np.finfo(value.dtype).eps))
        return self._stored(np.asarray(value + size * signs(name, draw, value.shape), value.dtype))

    def _rounding(self, draw: int) -> Disturbance:
        return lambda node, name, value: self._noisy(node, name, value, draw)

    def _branch_inputs(self) -> Iterator[tuple[onnx.NodeProto, str]]:
        for node in filter(branches, self.layer.nodes):
            # An input that has the same bits on both sides is no excuse, unless it gets divided.
            uncertain = self.layer.varying
            if self.is_exact and not quantizes(node):
                uncertain = self.layer.rounded
            for name in node.input[:1] if quantizes(node) else node.input:
                if name in uncertain and is_float(self.layer.values[name]):
                    yield node, name

    def _doubt(self, branch: onnx.NodeProto, name: str) -> Any:
        value = self.layer.values[name]
        sizes = np.abs(finite(value))
        doubt = SUM_NOISE * (sizes + np.median(sizes))
        for draw, run in enumerate(self.noisy_runs):
            noisy = self._noisy(branch, name, run[name], draw)
            shift = finite(distance(noisy, value))
            # One draw can cancel by chance, so the typical shift counts too.
            doubt = doubt + 2 * (shift + shift.mean())
        return doubt

    def _reach(self, doubts: list[Doubt]) -> Any:
        """How far each element of the layer can move when noise decides these branches."""
        reach = np.zeros(self.result.shape)
        mixed = [signs(x.name, DRAWS, x.size.shape) for x in doubts]
        opposed = [(-1) ** index for index in range(len(doubts))]
        patterns: list[list[Any]] = [[1] * len(doubts), mixed]
        for pattern, sign in product(patterns + [opposed] * (len(doubts) > 1), (1, -1)):
            shifts = [sign * way * x.size for way, x in zip(pattern, doubts, strict=True)]
            result = self.layer.run(partial(nudged, doubts, shifts))[self.layer.target]
            reach = np.maximum(reach, distance(result, self.result))
        return reach
