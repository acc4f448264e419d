"""Writes models as folders in ONNX's test-data layout, which `onnx-run test` reads."""

import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

Feeds = dict[str, NDArray[Any]]

DOWNLOADS = Path(__file__).resolve().parent / "downloads"
OPSET = 17
FLOAT_TOLERANCE = 1e-4
# A sum that lands on the other side of a rounding boundary moves a whole quantization step, and
# the layers after it spread that. onnxruntime's own integer and float paths differ by about 1e-2.
QUANTIZED_TOLERANCE = 5e-2


def is_complete(folder: Path) -> bool:
    """The tolerance is written last, so an interrupted export does not count."""
    return (folder / "tolerance.json").exists()


def export_module(
    module: Any, feeds: Feeds, outputs: Sequence[str], folder: Path, dynamo: bool = False
) -> None:
    """Writes a PyTorch module as folder/model.onnx, with the shapes of `feeds`."""
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tolerance.json").unlink(missing_ok=True)
    # The fused attention that PyTorch uses for inference has no ONNX form.
    torch.backends.mha.set_fastpath_enabled(False)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(array) for array in feeds.values()),
            str(folder / "model.onnx"),
            input_names=list(feeds),
            output_names=list(outputs),
            opset_version=None if dynamo else OPSET,
            dynamo=dynamo,
            external_data=False,
        )


def quantize(source: Path, calibration: Sequence[Feeds], folder: Path) -> None:
    """Writes source/model.onnx in int8 QDQ form, with a weight scale for each channel."""
    from onnxruntime import quantization

    class Reader:
        def __init__(self) -> None:
            self._remaining = iter(calibration)

        def get_next(self) -> Feeds | None:
            return next(self._remaining, None)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tolerance.json").unlink(missing_ok=True)
    quantization.quantize_static(
        source / "model.onnx",
        folder / "model.onnx",
        Reader(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def write_test_data(folder: Path, feeds: Feeds, rel_l2: float, threads: int = 0) -> None:
    """Completes the folder with `feeds` and onnxruntime's outputs for the graph as written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        str(folder / "model.onnx"), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    write_tensors(folder, "input", feeds)
    write_tensors(folder, "output", dict(zip(names, session.run(names, feeds), strict=True)))
    (folder / "tolerance.json").write_text(json.dumps({"rel_l2": rel_l2}) + "\n")


def tensor_files(folder: Path, role: str) -> list[Path]:
    """The files of the first data set in graph order; `role` is "input" or "output"."""
    files = (folder / "test_data_set_0").glob(f"{role}_*.pb")
    return sorted(files, key=lambda file: int(file.stem.rpartition("_")[2]))


def read_tensors(folder: Path, role: str) -> Feeds:
    tensors = [onnx.load_tensor(str(file)) for file in tensor_files(folder, role)]
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def write_tensors(folder: Path, role: str, tensors: Mapping[str, NDArray[Any]]) -> None:
    data_set = folder / "test_data_set_0"
    data_set.mkdir(exist_ok=True)
    for index, (name, array) in enumerate(tensors.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), str(data_set / f"{role}_{index}.pb"))
