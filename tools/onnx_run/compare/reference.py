"""The onnxruntime side of `onnx-run compare`, which embeds this file and runs it.

Usage: reference.py FOLDER. The folder holds request.json and tensors as .pb files; this adds
reply.json and more tensors. All measuring is left to onnx-run.
"""

import itertools
import json
import signal
import sys
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper
except ImportError as missing:
    sys.exit(str(missing))

Json = dict[str, Any]

EVALUATOR_SECONDS = 120
ONLY_MOVES_ELEMENTS = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
# What onnxruntime can hand to NumPy.
READABLE_TYPES = {f"tensor({name})" for name in ("float", "float16", "double", "bool")} | {
    f"tensor({sign}int{bits})" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read_value(path: Path, declared: onnx.TypeProto) -> Any:
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def write_value(path: Path, value: Any, declared: onnx.TypeProto) -> None:
    if declared.HasField("sequence_type"):
        data = numpy_helper.from_list(value).SerializeToString()
    elif declared.HasField("optional_type"):
        data = numpy_helper.from_optional(value).SerializeToString()
    else:
        data = numpy_helper.from_array(np.asarray(value)).SerializeToString()
    path.write_bytes(data)


def moved_one_ulp(value: Any, random: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    towards = random.choice([-np.inf, np.inf], value.shape).astype(value.dtype)
    moved = np.nextafter(value, towards)
    return np.where(np.isfinite(value) & np.isfinite(moved), moved, value)


def nested_graphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g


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


class Reference:
    """Each public method answers the request of its name."""

    def __init__(self, folder: Path, request: Json) -> None:
        self.folder = folder
        self.request = request
        self.weights_folder = str(Path(request["model"]).absolute().parent)
        self.model = onnx.load(request["model"], format="protobuf", load_external_data=False)
        graph = self.model.graph
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.declared = {value.name: value.type for value in [*graph.input, *graph.output]}

    def outputs(self) -> Json:
        """Writes each data set's outputs, and those for inputs moved by one ulp."""
        session = self._session()
        names = self.request["outputs"]
        random = np.random.default_rng(0)
        for data_set in self.request["sets"]:
            feeds = self._feeds(data_set)
            moved = {name: moved_one_ulp(value, random) for name, value in feeds.items()}
            for stem, inputs in (("output", feeds), ("moved", moved)):
                for index, value in enumerate(session.run(names, inputs)):
                    path = Path(data_set, f"{stem}_{index}.pb")
                    write_value(path, value, self.declared[names[index]])
        types = {tensor.data_type for tensor in stored_tensors(self.model.graph)}
        return {
            "version": onnxruntime.__version__,
            "steps": [self._step(name) for name in names],
            "narrow": int(bool(types & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16})),
        }

    def layers(self) -> Json:
        """Writes layer_N.pb for each name that the top-level graph computes."""
        names = self.request["layers"]
        wanted = {name for name in names if name in self.producers}
        extra = sorted(wanted - {output.name for output in self.model.graph.output})
        self.model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra)
        session = self._session()
        readable = [
            output.name
            for output in session.get_outputs()
            if output.name in wanted and output.type in READABLE_TYPES
        ]
        results = session.run(readable, self._feeds(self.request["set"])) if readable else []
        values = dict(zip(readable, results, strict=True))
        for index, name in enumerate(names):
            if name in values:
                write_value(self.folder / f"layer_{index}.pb", values[name], onnx.TypeProto())
        layers = [
            {"step": self._step(name), "nodes": self._nodes_behind(name, values.keys())}
            for name in names
        ]
        return {"layers": layers}

    def arbitrate(self) -> Json:
        """Writes what ONNX's evaluator makes of one tensor, from onnxruntime's earlier layers."""

        def give_up(*_: object) -> None:
            raise TimeoutError(f"it needs more than {EVALUATOR_SECONDS} s")

        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(EVALUATOR_SECONDS)
        try:
            value = self._evaluate(self.request["tensor"])
            write_value(self.folder / "evaluated.pb", value, onnx.TypeProto())
        except Exception as error:  # The evaluator raises every kind on what it lacks.
            return {"failure": f"{type(error).__name__}: {error}".splitlines()[0][:300]}
        finally:
            signal.alarm(0)
        return {}

    def external_files(self) -> Json:
        locations = {
            entry.value
            for tensor in stored_tensors(self.model.graph)
            for entry in tensor.external_data
            if entry.key == "location"
        }
        return {"locations": sorted(locations)}

    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        if not self.request["optimize"]:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", self.weights_folder
        )
        # An unchanged model goes by its path, the route that users' own scripts take.
        unchanged = all(output.name in self.declared for output in self.model.graph.output)
        source = self.request["model"] if unchanged else self.model.SerializeToString()
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def _feeds(self, data_set: str) -> dict[str, Any]:
        feeds = {}
        for index, name in enumerate(self.request["inputs"]):
            if name not in self.declared:
                raise ValueError(f"the reference model has no input '{name}'")
            feeds[name] = read_value(Path(data_set, f"input_{index}.pb"), self.declared[name])
        return feeds

    def _constant(self, name: str) -> onnx.TensorProto | None:
        node = self.producers.get(name)
        if node is not None and node.op_type == "Constant" and node.attribute[0].HasField("t"):
            tensor: onnx.TensorProto = node.attribute[0].t
            return tensor
        return self.initializers.get(name)

    def _step(self, name: str) -> float | None:
        """The distance between neighbouring values of a quantized tensor, else None."""
        node = self.producers.get(name)
        while node is not None and node.op_type in ONLY_MOVES_ELEMENTS:
            node = self.producers.get(node.input[0])
        if node is None:
            return None
        if node.op_type.startswith("QLinear") or node.op_type == "QuantizeLinear":
            return 1.0
        if node.op_type == "DynamicQuantizeLinear" and name != node.output[1]:
            return 1.0
        scale = self._constant(node.input[1]) if node.op_type == "DequantizeLinear" else None
        if scale is None:
            return None
        return float(np.abs(numpy_helper.to_array(scale, self.weights_folder)).max())

    def _nodes_behind(self, target: str, layers: Container[str]) -> list[str]:
        """The nodes that lead from other layers to `target`, named as the runtime names them."""
        between = self._tensors_behind(target, layers)
        nodes = (
            self.producers.get(name) for name in between if name == target or name not in layers
        )
        return sorted({node.name or next(filter(None, node.output)) for node in nodes if node})

    def _tensors_behind(self, target: str, layers: Container[str]) -> set[str]:
        """What `target` is computed from, back to the nearest other layers."""
        found: set[str] = set()
        pending = [target]
        while pending:
            name = pending.pop()
            if name in found:
                continue
            found.add(name)
            if name in self.producers and (name == target or name not in layers):
                pending.extend(names_read(self.producers[name]))
        return found

    def _evaluate(self, target: str) -> Any:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        feeds = self._feeds(self.request["set"])
        paths = (self.folder / f"layer_{i}.pb" for i in itertools.count())
        named = zip(self.request["layers"], paths, strict=False)
        layers = {name: path for name, path in named if name != target and path.exists()}
        needed = self._tensors_behind(target, layers)
        for name in needed:
            if name in layers:
                feeds[name] = read_value(layers[name], onnx.TypeProto())
            elif name in self.initializers:
                feeds[name] = numpy_helper.to_array(self.initializers[name], self.weights_folder)
        computed = needed - feeds.keys() - {""}
        graph = helper.make_graph(
            [node for node in self.model.graph.node if computed.intersection(node.output)],
            "layer",
            [onnx.ValueInfoProto(name=name) for name in feeds],
            [onnx.ValueInfoProto(name=target)],
        )
        model = helper.make_model(
            graph, opset_imports=self.model.opset_import, functions=self.model.functions
        )
        results: Any = ReferenceEvaluator(model).run(None, feeds)
        return results[0]


def main() -> None:
    folder = Path(sys.argv[1])
    request = json.loads((folder / "request.json").read_bytes())
    try:
        with np.errstate(all="ignore"):
            reply = getattr(Reference(folder, request), request["task"])()
    except Exception as error:  # onnxruntime's exceptions share no narrower base.
        reply = {"error": str(error).strip() or type(error).__name__}
    (folder / "reply.json").write_text(json.dumps(reply))


if __name__ == "__main__":
    main()
