"""Models as onnxruntime's optimisers and quantisers write them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import save_data_set

LEVELS = {
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
}
QUICK_MODELS = ["mnist", "mnist-int8", "silero-vad"]
SLOW_MODELS = ["antispoof-int8", "brainchop-3d", "gtcrn", "mediapipe-selfie", "ppocr-rec"]
SLOW_MODELS += ["squeezenet-fp16", "ultraface-rfb320", "vittrack", "yunet"]
MOST_EXTRA_LAUNCHES = 1.1


def save_optimised(source, target, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = LEVELS[level]
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def launches(onnx_run, folder):
    """Winograd's transforms aside: onnxruntime widens a float16 model, which then may use them."""
    arguments = ["--plan", "--json", "-i", folder / "test_data_set_0"]
    plan = json.loads(onnx_run("inspect", folder / "model.onnx", *arguments).stdout)
    return plan["launches"] - sum("winograd" in step.get("variant", "") for step in plan["plan"])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "name", QUICK_MODELS + [pytest.param(name, marks=pytest.mark.full) for name in SLOW_MODELS]
)
def test_saved_model(onnx_run, shared, tmp_path, name, level):
    original = shared / "models" / name
    folder = shutil.copytree(original, tmp_path / name, copy_function=shutil.copyfile)
    save_optimised(original / "model.onnx", folder / "model.onnx", level)
    assert launches(onnx_run, folder) <= launches(onnx_run, original) * MOST_EXTRA_LAUNCHES
    onnx_run("test", folder)


def fuse(source, target, half=False):
    from onnxruntime.transformers.optimizer import optimize_model

    model = optimize_model(str(source), "bert", num_heads=12, hidden_size=384, opt_level=0)
    if half:
        model.convert_float_to_float16()
    model.save_model_to_file(str(target))


def quantize_dynamically(source, target):
    from onnxruntime.quantization import quantize_dynamic

    # With 7 bits, onnxruntime's own 16-bit sums cannot saturate.
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(source, target, reduce_range=True, extra_options=types)


def quantize_blocks(source, target):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def quantize_bnb4(source, target):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def quantize_statically(source, target, form):
    from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

    class Reader(CalibrationDataReader):
        feeds = iter([sentence_feeds()])

        def get_next(self):
            return next(self.feeds, None)

    quantize_static(source, target, Reader(), QuantFormat[form], ["MatMul"], reduce_range=True)


def extended(source, target):
    save_optimised(source, target, "extended")


def sentence_feeds():
    tokens = np.random.default_rng(0).integers(1000, 20000, (2, 16))
    mask = (np.arange(16) < [[16], [11]]).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


# Where activations are rounded to 8 bits, one flipped step spreads through the later layers.
EXACT, HALF, ROUNDED = 1e-4, 1e-2, 1e-1
VARIANTS = {
    "extended": ([extended], EXACT),
    "fused": ([fuse], EXACT),
    "fused_half": ([lambda *paths: fuse(*paths, half=True)], HALF),
    "dynamic": ([quantize_dynamically], ROUNDED),
    "dynamic_extended": ([quantize_dynamically, extended], ROUNDED),
    "fused_dynamic": ([fuse, quantize_dynamically], ROUNDED),
    "blocks": ([quantize_blocks], EXACT),
    "fused_blocks_extended": ([fuse, quantize_blocks, extended], EXACT),
    "bnb4": ([quantize_bnb4], EXACT),
    "qdq_extended": ([lambda *paths: quantize_statically(*paths, "QDQ"), extended], ROUNDED),
    "qoperator": ([lambda *paths: quantize_statically(*paths, "QOperator")], ROUNDED),
}


def save_variant(source, folder, name):
    steps, bound = VARIANTS[name]
    for index, step in enumerate(steps):
        step(source, folder / f"{index}.onnx")
        source = folder / f"{index}.onnx"
    model = source.rename(folder / "model.onnx")
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    given = sentence_feeds()
    feeds = {
        x.name: given[x.name].astype(x.type[len("tensor(") : -1]) for x in session.get_inputs()
    }
    save_data_set(folder, feeds.values(), session.run(None, feeds), tolerance={"rel_l2": bound})


@pytest.mark.full
@pytest.mark.parametrize("name", VARIANTS)
def test_minilm_variant(onnx_run, root, tmp_path, name):
    source = root / "models/downloads/transformers/minilm/model.onnx"
    if not source.exists():
        subprocess.run([sys.executable, root / "models/fetch_transformers.py"], check=True)
    save_variant(source, tmp_path, name)
    assert json.loads(onnx_run("test", "--json", tmp_path).stdout)["host_nodes"] == 0
