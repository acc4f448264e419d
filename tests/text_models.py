"""Small models written in ONNX's text syntax, and folders of test data for them."""

import json

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def save_model(path, graph, opset=21, **weights):
    """`graph` is as in "(float[2] x) => (float[2] y) { y = Relu(x) }"."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "example" : 1]> model '
    model = onnx.parser.parse_model(header + graph)
    if all(node.domain != "example" for node in model.graph.node):
        model.opset_import.pop()
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def save_data_set(folder, inputs, outputs, index=0, tolerance=None):
    """Lists become sequences."""
    data_set = folder / f"test_data_set_{index}"
    data_set.mkdir(parents=True)
    for stem, values in (("input", inputs), ("output", outputs)):
        for number, value in enumerate(values):
            convert = numpy_helper.from_list if isinstance(value, list) else numpy_helper.from_array
            (data_set / f"{stem}_{number}.pb").write_bytes(convert(value).SerializeToString())
    if tolerance is not None:
        (folder / "tolerance.json").write_text(json.dumps(tolerance))
