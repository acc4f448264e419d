"""The onnxruntime side of `onnx-run compare`, which embeds the files of this folder.

Usage: reference.py FOLDER. The folder holds request.json and tensors as .pb files; this adds
reply.json and more tensors.
"""

import json
import signal
import sys
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import onnx
    import onnxruntime
    from examine import Examination, Layer
    from graphs import Model, name_of, stored_tensors
    from onnx import helper, numpy_helper
    from rewrite import FixedDraws, switch_off_shortcuts
except ImportError as missing:
    sys.exit(str(missing))

Json = dict[str, Any]

EVALUATOR_SECONDS = 120
FIRST_EVALUATED_DEQUANTIZE = 19
# What onnxruntime can hand to NumPy.
READABLE_TYPES = {f"tensor({name})" for name in ("float", "float16", "double", "bool")} | {
    f"tensor({sign}int{bits})" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
TENSOR = onnx.TypeProto()


def read_value(path: Path, declared: onnx.TypeProto = TENSOR) -> Any:
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def write_value(path: Path, value: Any, declared: onnx.TypeProto = TENSOR) -> None:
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


def failure(error: Exception) -> Json:
    return {"failure": f"{type(error).__name__}: {error}".splitlines()[0][:300]}


def dequantize_op() -> Any:
    """The evaluator lacks DequantizeLinear in the opsets of most quantized models."""
    from onnx.reference.ops import load_op

    # A class of this name is given the latest schema's attributes.
    latest = load_op("", "DequantizeLinear")
    return type("DequantizeLinear", (latest,), {"op_domain": ""})


class Reference:
    """Each public method answers the request of its name."""

    def __init__(self, folder: Path, request: Json) -> None:
        self.folder = folder
        self.request = request
        self.model = Model(request["model"])
        graph = self.model.proto.graph
        self.declared = {value.name: value.type for value in [*graph.input, *graph.output]}
        self.draws = FixedDraws(self.model, request["marker"])
        self.layer_files = {
            name: folder / f"layer_{index}.pb" for index, name in enumerate(request["layers"])
        }

    def outputs(self) -> Json:
        """Writes each data set's outputs, and those for inputs moved by one ulp.

        Also writes the model that onnxcl is to run, if it has random ops, and the first set's
        outputs with onnxruntime's shortcuts, if it has any.
        """
        ours, draws = self.model, self.draws
        if self.request["our_model"] != self.model.path:
            ours = Model(self.request["our_model"])
            draws = FixedDraws(ours, self.request["marker"])
        if draws.replaced:
            (self.folder / "fixed_draws.onnx").write_bytes(ours.proto.SerializeToString())

        sets = self.request["sets"]
        session = self.model.session(self.request["optimize"])
        shortcuts = switch_off_shortcuts(self.model)
        if shortcuts:
            self._write_outputs(session, sets[0], "shortcut", self._feeds(sets[0]))
            session = self.model.session(self.request["optimize"])
        random = np.random.default_rng(0)
        for data_set in sets:
            feeds = self._feeds(data_set)
            self._write_outputs(session, data_set, "output", feeds)
            moved = {name: moved_one_ulp(value, random) for name, value in feeds.items()}
            self._write_outputs(session, data_set, "moved", moved)
        types = {tensor.data_type for tensor in stored_tensors(self.model.proto.graph)}
        return {
            "version": onnxruntime.__version__,
            "steps": [self.model.step(name) for name in self.request["outputs"]],
            "narrow": bool(types & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}),
            "quantized": self.model.quantizes_activations(),
            "shortcuts": shortcuts,
            "fixed_draws": draws.replaced,
            "free_draws": draws.left,
        }

    def layers(self) -> Json:
        """Writes layer_N.pb for each name that the top-level graph computes."""
        switch_off_shortcuts(self.model)
        graph = self.model.proto.graph
        wanted = self.layer_files.keys() & self.model.producers.keys()
        extra = sorted(wanted - {output.name for output in graph.output})
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra)
        self.model.mark_edited()
        session = self.model.session(self.request["optimize"])
        readable = [
            output.name
            for output in session.get_outputs()
            if output.name in wanted and output.type in READABLE_TYPES
        ]
        results = session.run(readable, self._feeds(self.request["set"])) if readable else []
        for path in self.folder.glob("layer_*.pb"):
            path.unlink()
        for name, value in zip(readable, results, strict=True):
            write_value(self.layer_files[name], value)
        found = set(readable)
        return {"layers": [self._facts(name, found) for name in self.layer_files]}

    def examine(self) -> Json:
        """Says for each of some layers what part of its error rounding explains."""
        switch_off_shortcuts(self.model)
        answers = []
        for question in self.request["questions"]:
            target = question["tensor"]
            try:
                layer = Layer(self.model, target, *self._earlier_values(target))
                examination = Examination(layer, self.request["precision"], question["errors"])
                ours = read_value(Path(question["ours"]))
                answers.append(examination.findings(ours, read_value(self.layer_files[target])))
            except Exception as error:  # onnxruntime's exceptions share no narrower base.
                answers.append(failure(error))
        return {"answers": answers}

    def arbitrate(self) -> Json:
        """Writes what ONNX's evaluator makes of one tensor, from onnxruntime's earlier layers."""

        def give_up(*_: object) -> None:
            raise TimeoutError(f"it needs more than {EVALUATOR_SECONDS} s")

        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(EVALUATOR_SECONDS)
        try:
            write_value(self.folder / "evaluated.pb", self._evaluate(self.request["tensor"]))
        except Exception as error:  # The evaluator raises every kind on what it lacks.
            return failure(error)
        finally:
            signal.alarm(0)
        return {}

    def external_files(self) -> Json:
        locations = {
            entry.value
            for tensor in stored_tensors(self.model.proto.graph)
            for entry in tensor.external_data
            if entry.key == "location"
        }
        return {"locations": sorted(locations)}

    def _feeds(self, data_set: str) -> dict[str, Any]:
        feeds = {}
        for index, name in enumerate(self.request["inputs"]):
            if name not in self.declared:
                raise ValueError(f"the reference model has no input '{name}'")
            feeds[name] = read_value(Path(data_set, f"input_{index}.pb"), self.declared[name])
        return feeds

    def _write_outputs(self, session: Any, data_set: str, stem: str, feeds: Json) -> None:
        names = self.request["outputs"]
        for index, value in enumerate(session.run(names, feeds)):
            write_value(Path(data_set, f"{stem}_{index}.pb"), value, self.declared[names[index]])

    def _facts(self, target: str, layers: set[str]) -> Json:
        behind = self.model.tensors_behind(target, layers, sizes=False)
        sources = (behind & layers) - {target}
        nodes = (self.model.producers.get(name) for name in behind - sources)
        return {
            "step": self.model.step(target),
            "nodes": sorted({name_of(node) for node in nodes if node}),
            "sources": sorted(sources),
        }

    def _earlier_values(self, target: str) -> tuple[set[str], dict[str, Any]]:
        """The tensors that `target` needs, and the values of those that are inputs or layers."""
        layers = {name for name, path in self.layer_files.items() if path.exists()} - {target}
        needed = self.model.tensors_behind(target, layers)
        feeds = self._feeds(self.request["set"])
        feeds.update((name, read_value(self.layer_files[name])) for name in needed & layers)
        return needed, feeds

    def _evaluate(self, target: str) -> Any:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        needed, feeds = self._earlier_values(target)
        for name in (needed & self.model.initializers.keys()) - feeds.keys():
            feeds[name] = self.model.array(self.model.initializers[name])
        graph = helper.make_graph(
            self.model.nodes_giving(needed - feeds.keys() - {""}),
            "layer",
            [onnx.ValueInfoProto(name=name) for name in feeds],
            [onnx.ValueInfoProto(name=target)],
        )
        older = self.draws.opset < FIRST_EVALUATED_DEQUANTIZE
        evaluator = ReferenceEvaluator(self.model.around(graph), new_ops=[dequantize_op()] * older)
        results: Any = evaluator.run(None, feeds)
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
