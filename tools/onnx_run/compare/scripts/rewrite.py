"""Edits a model so that two runtimes can agree on it."""

import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from graphs import Model, bodies, name_of
from onnx import TensorProto, helper, numpy_helper

RANDOM_OPS = {"RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike"}
RANDOM_OPS |= {"Bernoulli", "Multinomial"}
# A prime, so that no row length makes the rows repeat.
DRAWS = 16381
FIRST_OPSET_WITH_RANGE = 11
FIRST_OPSET_WITH_CAST_LIKE = 15


def switch_off_shortcuts(model: Model) -> int:
    """Removes each accuracy_level that lets onnxruntime round activations, and counts them."""
    count = 0
    for body in bodies(model.proto):
        for node in body.node:
            for attribute in node.attribute:
                if attribute.name == "accuracy_level" and attribute.i > 1:
                    attribute.i = 0
                    count += 1
    if count:
        model.mark_edited()
    return count


class UnknownTypeError(Exception):
    pass


class FixedDraws:
    """Turns each random op into a look-up in seeded numbers, by the element's position.

    That needs no new input, and serves any size, also one that depends on data.
    """

    def __init__(self, model: Model, marker: str) -> None:
        """The nodes that only help have `marker` in their names."""
        self.model = model
        self.marker = marker
        imports = model.proto.opset_import
        self.opset = max((x.version for x in imports if x.domain in ("", "ai.onnx")), default=0)
        self.replaced = 0
        self.left = 0
        for body in bodies(model.proto):
            for position in reversed(range(len(body.node))):
                if not self._is_random(body.node[position]):
                    continue
                nodes = self._replacement(body.node[position])
                self.replaced += bool(nodes)
                self.left += not nodes
                if nodes:
                    del body.node[position]
                for node in reversed(nodes):
                    body.node.insert(position, node)
        if self.replaced:
            model.mark_edited()

    def _is_random(self, node: onnx.NodeProto) -> bool:
        if node.domain not in ("", "ai.onnx"):
            return False
        if node.op_type == "Dropout" and len(node.input) > 2 and node.input[2]:
            training = self.model.constant(node.input[2])
            return training is None or bool(self.model.array(training))
        return node.op_type in RANDOM_OPS

    def _replacement(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if self.opset < FIRST_OPSET_WITH_RANGE or any(x.ref_attr_name for x in node.attribute):
            return []
        self.node = node
        self.nodes: list[onnx.NodeProto] = []
        self.attributes = {x.name: helper.get_attribute_value(x) for x in node.attribute}
        self.random = np.random.default_rng(zlib.crc32(node.output[0].encode()))
        makers: dict[str, Callable[[], None]] = {
            "Bernoulli": self._bernoulli,
            "Multinomial": self._multinomial,
            "Dropout": self._dropout,
        }
        try:
            makers.get(node.op_type, self._numbers)()
        except UnknownTypeError:
            return []
        self.nodes[-1].name = name_of(node)
        self.nodes[-1].output[0] = node.output[0]
        return self.nodes

    @cached_property
    def _types(self) -> dict[str, int]:
        inferred = onnx.shape_inference.infer_shapes(self.model.proto)
        return {
            value.name: value.type.tensor_type.elem_type
            for body in bodies(inferred)
            if isinstance(body, onnx.GraphProto)
            for value in [*body.input, *body.value_info, *body.output]
        }

    def _add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.node.output[0]}{self.marker}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _constant(self, value: Any, dtype: type = np.int64) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def _as_input_type(self, value: str) -> str:
        if self.opset >= FIRST_OPSET_WITH_CAST_LIKE:
            return self._add("CastLike", value, self.node.input[0])
        if not self._types.get(self.node.input[0]):
            raise UnknownTypeError
        return self._add("Cast", value, to=self._types[self.node.input[0]])

    def _as_output_type(self, value: str) -> str:
        if "dtype" in self.attributes or not self.node.input:
            return self._add("Cast", value, to=self.attributes.get("dtype", TensorProto.FLOAT))
        return self._as_input_type(value)

    def _look_up(self, table: str, like: str) -> str:
        count = self._add("Size", like)
        positions = self._add("Range", self._constant(0), count, self._constant(1))
        wrapped = self._add("Mod", positions, self._constant(DRAWS))
        return self._add("Gather", table, self._add("Reshape", wrapped, self._add("Shape", like)))

    def _uniform(self, like: str) -> str:
        return self._look_up(self._constant(self.random.random(DRAWS), np.float32), like)

    def _float(self, value: str) -> str:
        return self._add("Cast", value, to=TensorProto.FLOAT)

    def _numbers(self) -> None:
        get = self.attributes.get
        if "Normal" in self.node.op_type:
            draws = get("mean", 0) + get("scale", 1) * self.random.standard_normal(DRAWS)
        else:
            draws = get("low", 0) + (get("high", 1) - get("low", 0)) * self.random.random(DRAWS)
        table = self._as_output_type(self._constant(draws, np.float32))
        if self.node.input:
            self._look_up(table, self.node.input[0])
        else:
            self._look_up(table, self._add("ConstantOfShape", self._constant(get("shape"))))

    def _bernoulli(self) -> None:
        probability = self._float(self.node.input[0])
        self._as_output_type(self._add("Less", self._uniform(probability), probability))

    def _multinomial(self) -> None:
        """The largest of the logits plus Gumbel noise is a sample."""
        logits = self._add("Reshape", self._float(self.node.input[0]), self._constant([0, -1, 1]))
        samples = self._constant([1, 1, self.attributes.get("sample_size", 1)])
        logits = self._add("Expand", logits, samples)
        noise = self._look_up(self._constant(self.random.gumbel(size=DRAWS), np.float32), logits)
        best = self._add("ArgMax", self._add("Add", logits, noise), axis=1, keepdims=0)
        self._add("Cast", best, to=self.attributes.get("dtype", TensorProto.INT32))

    def _dropout(self) -> None:
        data, ratio, training = self.node.input
        ratio = self._float(ratio) if ratio else self._constant(0.5, np.float32)
        ratio = self._add("Mul", ratio, self._float(training))
        kept = self._add("Not", self._add("Less", self._uniform(data), ratio))
        if len(self.node.output) > 1 and self.node.output[1]:
            kept = self.nodes[-1].output[0] = self.node.output[1]
        rest = self._add("Sub", self._constant(1, np.float32), ratio)
        self._add("Mul", data, self._as_input_type(self._add("Div", self._float(kept), rest)))
