"""Preparing for ranges of sizes, and running without OpenCL."""

import importlib
import json
import logging
import subprocess
import sys

import numpy as np
import pytest
from text_models import save_model

RUNS = 100
WEIGHTS = np.random.default_rng(0).standard_normal((8, 12)).astype(np.float32)


@pytest.fixture
def dense(tmp_path):
    graph = "(float[batch,tokens,8] x) => (float[batch,tokens,12] y) { y = MatMul(x, w) }"
    return save_model(tmp_path / "dense.onnx", graph, w=WEIGHTS)


@pytest.fixture
def check(onnxcl, onnx_run, tmp_path):
    """After preparing, `feeds` compile nothing, and a second process builds nothing."""

    def check_model(path, dims, feeds, has_state=False):
        cache = tmp_path / "cache"
        session = onnxcl.InferenceSession(path, cache_dir=cache)
        state = session.new_state() if has_state else None
        report = session.prepare(dims, state=state)
        assert report.programs_built > 0
        assert not report.depends_on_data
        random = np.random.default_rng(1)
        for run in range(RUNS):
            sizes = {name: int(random.integers(a, b + 1)) for name, (a, b) in dims.items()}
            if run < 2:
                sizes = {name: ends[run] for name, ends in dims.items()}
            feed = feeds(state, *sizes.values())
            _, statistics = session.run_with_statistics(None, feed, state=state)
            assert (statistics.graphs_compiled, statistics.compile_ms) == (0, 0), sizes
            assert statistics.programs_built == report.programs_built, sizes
            assert statistics.programs_from_cache == report.programs_from_cache, sizes
        flags = [f"--dim={name}={first}:{last}" for name, (first, last) in dims.items()]
        second = json.loads(
            onnx_run("prepare", path, *flags, "--cache-dir", cache, "--json").stdout
        )
        assert second["programs_built"] == 0
        assert second["graphs_compiled"] == report.graphs_compiled
        print(report)

    return check_model


def test_dense_layer(check, dense):
    dims = {"batch": (1, 3), "tokens": (1, 20)}
    check(dense, dims, lambda _, *sizes: {"x": np.ones((*sizes, 8), np.float32)})


@pytest.mark.full
def test_text_recogniser(check, shared):
    def feeds(_, batch, width):
        return {"x": np.ones((batch, 3, 32, width), np.float32)}

    dims = {"x.shape[0]": (1, 3), "x.shape[3]": (16, 320)}
    check(shared / "models/ppocr-rec/model.onnx", dims, feeds)


@pytest.mark.full
def test_minilm(check):
    def feeds(_, *shape):
        ones = np.ones(shape, np.int64)
        return {"input_ids": ones * 1000, "attention_mask": ones, "token_type_ids": ones * 0}

    hub = importlib.import_module("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check(path, {"batch_size": (1, 3), "sequence_length": (1, 128)}, feeds)


@pytest.mark.full
@pytest.mark.parametrize("form", ["genai", "pytorch"])
def test_chat_with_a_decoder(check, root, monkeypatch, tmp_path, form):
    monkeypatch.syspath_prepend(root / "models")
    sizes = dict(hidden=128, heads=4, key_heads=2, head_size=32, intermediate=192, vocabulary=203)
    decoder = importlib.import_module("decoder").Decoder(
        layers=2, positions=512, form=form, **sizes
    )

    def feeds(state, tokens, past):
        """Messages, single tokens between them, and going back."""
        state.truncate(min(state.length, past))
        count = 1 if tokens % 3 == 0 else tokens
        return decoder.token_feeds(np.ones((1, count), np.int64), state.length)

    dims = {"sequence_length": (1, 70), "past_sequence_length": (0, 200)}
    check(decoder.save(tmp_path / "model.onnx"), dims, feeds, has_state=True)


def test_unprepared_sizes_still_run(onnxcl, dense):
    session = onnxcl.InferenceSession(dense)
    report = session.prepare({"batch": 1, "tokens": range(4, 13, 4)})
    assert (report.sizes_tried, report.is_exhaustive) == (3, True)
    x = np.ones((2, 1, 8), np.float32)
    [y], statistics = session.run_with_statistics(None, {"x": x})
    assert statistics.graphs_compiled == 1
    np.testing.assert_allclose(y, x @ WEIGHTS, atol=1e-5)


def test_progress_can_raise(onnxcl, dense):
    with pytest.raises(ZeroDivisionError):
        onnxcl.InferenceSession(dense).prepare(progress=lambda done, _: 1 / done)


def test_tuning_saves_its_file(onnxcl, dense, tmp_path):
    session = onnxcl.InferenceSession(dense, tuning_file=tmp_path / "tuning.txt")
    session.prepare({"batch": 1, "tokens": 8}, tune_seconds=0.5)
    assert (tmp_path / "tuning.txt").read_text().startswith("onnxcl tuning")
    _, statistics = session.run_with_statistics(None, {"x": np.ones((1, 8, 8), np.float32)})
    assert statistics.graphs_compiled == 0


def test_examples_and_sizes_that_depend_on_data(onnxcl, tmp_path):
    graph = "(float[] x) => (float[] y) { at = NonZero(x)\n y = Cast<to=1>(at) }"
    session = onnxcl.InferenceSession(save_model(tmp_path / "m.onnx", graph), device="reference")
    with pytest.raises(onnxcl.InvalidArgument, match="needs an example"):
        session.prepare()
    assert session.prepare(examples={"x": np.ones(5, np.float32)}).depends_on_data


@pytest.mark.parametrize(
    ("dim", "message"),
    [
        ("length=1:4", "they have batch, tokens"),
        ("tokens=9:1", "NAME=FIRST:LAST"),
        ("tokens=1:9:0", "NAME=FIRST:LAST"),
        ("tokens=tokens+1", "NAME=FIRST:LAST"),
        ("tokens", "NAME=FIRST:LAST"),
    ],
)
def test_bad_ranges(onnx_run, dense, dim, message):
    assert message in onnx_run("prepare", dense, "--dim", dim, status=2).stderr


def test_the_reference_is_a_device(onnxcl, dense, caplog):
    with caplog.at_level(logging.WARNING, "onnxcl"):
        session = onnxcl.InferenceSession(dense, device="no such GPU", fallback="reference")
    assert "slow host reference" in caplog.text
    assert session.device.type == "reference"
    x = np.ones((2, 3, 8), np.float32)
    [y] = session.run(None, {"x": session.to_device(x)}, keep_on_device=True)
    np.testing.assert_allclose(y.numpy(), x @ WEIGHTS, atol=1e-5)


def test_falling_back_without_opencl(onnx_run, python_environment, dense):
    absent = {"ONNXCL_OPENCL_LIBRARY": "libabsent.so"}
    onnx_run(dense, env=absent, status=3)
    assert "libabsent.so" in onnx_run(dense, "--fallback", "reference", env=absent).stderr
    script = f"import onnxcl; onnxcl.InferenceSession({str(dense)!r}, fallback='reference')"
    subprocess.run([sys.executable, "-c", script], env=python_environment | absent, check=True)
