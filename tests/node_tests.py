"""The node tests of the onnx package, which ships them as code, written out as folders."""

import json
import shutil
import tempfile
import warnings
from pathlib import Path

import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

CACHE = Path(__file__).resolve().parent.parent / ".cache"
DEFAULT_TOLERANCE = (1e-3, 1e-7)


def to_proto(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value
    convert = {
        "tensor_type": numpy_helper.from_array,
        "sequence_type": numpy_helper.from_list,
        "optional_type": numpy_helper.from_optional,
        "map_type": numpy_helper.from_dict,
    }[declared.type.WhichOneof("value")]
    return convert(value, declared.name)


def save_case(case, folder):
    graph = case.model.graph
    for index, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir(parents=True)
        sides = {"input": (inputs, graph.input), "output": (outputs, graph.output)}
        for stem, (values, declarations) in sides.items():
            for number, value in enumerate(values):
                proto = to_proto(value, declarations[number])
                (data_set / f"{stem}_{number}.pb").write_bytes(proto.SerializeToString())
    onnx.save(case.model, folder / "model.onnx")
    if (case.rtol, case.atol) != DEFAULT_TOLERANCE:
        (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


def node_test_folder():
    """Collects the tests once for each version of the package."""
    folder = CACHE / f"node-tests-{onnx.__version__}"
    if folder.is_dir():
        return folder
    CACHE.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=CACHE))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in collect_testcases():
            save_case(case, draft / case.name)
    try:
        draft.rename(folder)
    except OSError:
        # Another process was quicker.
        shutil.rmtree(draft)
    return folder
