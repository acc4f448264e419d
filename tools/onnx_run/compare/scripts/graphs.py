"""Finds its way around an ONNX model, and starts onnxruntime on it."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

ONLY_MOVES_ELEMENTS = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
READS_NO_ELEMENTS = {"Shape", "Size"}


def nested_graphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g


def bodies(model: onnx.ModelProto) -> Iterator[onnx.GraphProto | onnx.FunctionProto]:
    """Whatever holds nodes. The caller may edit each before those inside it are looked for."""
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    while pending:
        body = pending.pop()
        yield body
        pending.extend(inner for node in body.node for inner in nested_graphs(node))


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in nested_graphs(node):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from names_read(inner)


def stored_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for inner in nested_graphs(node):
            yield from stored_tensors(inner)


def name_of(node: onnx.NodeProto) -> str:
    """As the runtime names it."""
    return str(node.name or next(filter(None, node.output)))


def quantizes(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm"))


class Model:
    def __init__(self, path: str) -> None:
        self.path = path
        self.weights_folder = str(Path(path).absolute().parent)
        self.proto = onnx.load(path, format="protobuf", load_external_data=False)
        self.is_edited = False
        self._index()

    def _index(self) -> None:
        graph = self.proto.graph
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}

    def mark_edited(self) -> None:
        self.is_edited = True
        self._index()

    def session(self, optimize: bool = False, part: onnx.GraphProto | None = None) -> Any:
        """For the whole model, or for another graph that shares its opsets and weights."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        for key, value in (
            ("model_external_initializers_file_folder_path", self.weights_folder),
            # Keep the optimiser from bringing in saturating sums and 8-bit activations.
            ("x64quantprecision", "1"),
            ("qdq_matmulnbits_accuracy_level", "1"),
        ):
            options.add_session_config_entry("session." + key, value)
        source: str | bytes
        if part is not None:
            options.intra_op_num_threads = 1
            source = self.around(part).SerializeToString()
        else:
            # An unchanged model goes by its path, the route that users' own scripts take.
            source = self.proto.SerializeToString() if self.is_edited else self.path
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def around(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        return onnx.helper.make_model(
            graph,
            ir_version=max(self.proto.ir_version, 4),  # Before it, every weight is an input too.
            opset_imports=self.proto.opset_import,
            functions=self.proto.functions,
        )

    def constant(self, name: str) -> onnx.TensorProto | None:
        node = self.producers.get(name)
        if node is not None and node.op_type == "Constant" and node.attribute[0].HasField("t"):
            tensor: onnx.TensorProto = node.attribute[0].t
            return tensor
        return self.initializers.get(name)

    def array(self, tensor: onnx.TensorProto) -> Any:
        # Reading external data fills in the tensor, which must stay as it is.
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        return numpy_helper.to_array(copy, self.weights_folder)

    def quantizes_activations(self) -> bool:
        nodes = (node for body in bodies(self.proto) for node in body.node)
        return any(quantizes(node) and self.constant(node.input[0]) is None for node in nodes)

    def step(self, name: str) -> float | None:
        """The distance between neighbouring values of a quantized tensor, else None."""
        node = self.producers.get(name)
        while node is not None and node.op_type in ONLY_MOVES_ELEMENTS:
            node = self.producers.get(node.input[0])
        if node is None:
            return None
        if node.op_type == "DynamicQuantizeLinear":
            return None if name == node.output[1] else 1.0
        if node.op_type.startswith("QLinear") or node.op_type == "QuantizeLinear":
            return 1.0
        if node.op_type == "QGemm" and len(node.input) > 7 and node.input[7]:
            return 1.0
        scale = self.constant(node.input[1]) if node.op_type == "DequantizeLinear" else None
        return None if scale is None else float(np.abs(self.array(scale)).max())

    def tensors_behind(self, target: str, layers: Container[str], sizes: bool = True) -> set[str]:
        """What `target` is computed from, back to the nearest other layers.

        Without `sizes`, leaves out what matters only by its shape.
        """
        found: set[str] = set()
        pending = [target]
        while pending:
            name = pending.pop()
            if name in found:
                continue
            found.add(name)
            node = self.producers.get(name)
            if node is None or (name != target and name in layers):
                continue
            if sizes or node.op_type not in READS_NO_ELEMENTS:
                pending.extend(names_read(node))
        return found

    def nodes_giving(self, names: set[str]) -> list[onnx.NodeProto]:
        return [node for node in self.proto.graph.node if not names.isdisjoint(node.output)]
