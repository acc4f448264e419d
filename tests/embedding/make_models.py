"""Writes the small models that the C++ and Java tests load, into the folder given."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

HEADER = '<ir_version: 10, opset_import: ["": 21]>'
GRAPHS = {
    "add": "g (float[rows, 4] x) => (float[rows, 4] y) { y = Add(x, w) }",
    "squares": """
        g (float[4, 4] x) => (float[4, 4] y) {
          [first] a = MatMul(x, x)
          [second] y = MatMul(a, a)
        }""",
    "cache": """
        g (float[1, seen, 2] past, float[1, n, 2] x)
            => (float[1, all, 2] present, float[1, all, 2] logits) <int64 axis = {1}> {
          present = Concat<axis=1>(past, x)
          logits = CumSum(present, axis)
        }""",
    "gather": "g (int64[n] at) => (float[n] y) { y = Gather(w, at) }",
    "identity": "g (int32[n] x) => (int32[n] y) { y = Identity(x) }",
    "described": """
        g (float[rows, 4] x, float[4] w) => (float[] y) { y = Mul(x, w) }""",
    "grid": """
        g (float[1, 1, 2, 2, 2, 2, 2] x, float[1, 2, 2, 2, 2, 2, 5] at) => (float[] y, float[] z) {
          negated = Neg(x)
          y = GridSample(negated, at)
          z = NoSuchOp(x)
        }""",
    "kinds": """
        g (string[2] text, seq(float[n]) items, optional(float[1]) maybe)
            => (string[2] same_text, seq(float[n]) same_items, bool present) {
          same_text = Identity(text)
          same_items = Identity(items)
          present = OptionalHasElement(maybe)
        }""",
    "loop": """
        g (int64 trips, float[rows, 4] x) => (float[rows, 4] y) {
          y = Loop(trips, "", x) <body = b (int64 i, bool go, float[rows, 4] sum)
              => (bool again, float[rows, 4] next) {
            again = Identity(go)
            next = Add(sum, w)
          }>
        }""",
}


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    weights = numpy_helper.from_array(np.array([10, 20, 30, 40], np.float32), "w")
    for name, graph in GRAPHS.items():
        model = parser.parse_model(HEADER + graph)
        model.graph.initializer.append(weights)
        model.producer_name, model.model_version = "test", 7
        onnx.helper.set_model_props(model, {"rate": "16000", "labels": "é\0b"})
        onnx.save(model, folder / f"{name}.onnx")

    (folder / "weights.data").unlink(missing_ok=True)
    onnx.save(
        onnx.load(folder / "add.onnx"),
        folder / "external.onnx",
        save_as_external_data=True,
        location="weights.data",
        size_threshold=0,
    )


if __name__ == "__main__":
    main()
