"""onnx-run with language models."""

import json
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def decoder(root, tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "model.onnx"
    sizes = "--layers 2 --hidden 64 --heads 4 --key-heads 2 --head-size 16 --intermediate 96"
    rest = "--vocabulary 5000 --positions 1100 --dtype float32 --bits 0"
    command = [sys.executable, root / "models/decoder.py", path, *sizes.split(), *rest.split()]
    subprocess.run(command, check=True)
    return path


def test_bench_times_a_prompt_and_tokens(onnx_run, decoder):
    flags = ("--decode", "--prompt", 17, "--runs", 5, "--profile", "--json")
    result = json.loads(onnx_run("bench", decoder, *flags).stdout)
    assert result["prompt_ms"] > 0 and result["median_ms"] > 0
    assert result["steady_allocations"] == 0
    assert len(result["profile"]) == result["launches"]
    assert "copy_cache" not in [step["variant"] for step in result["profile"]]


def test_a_model_without_state_cannot_decode(onnx_run, root):
    result = onnx_run("bench", root / "models/demo", "--decode", status=2)
    assert "names of state" in result.stderr


def test_inspect_plans_for_the_last_position(onnx_run, decoder):
    sizes = ("sequence_length=64", "total_sequence_length=64", "past_sequence_length=0")
    flags = ["--plan", "--json", *(word for size in sizes for word in ("--dim", size))]
    whole, last = (
        json.loads(onnx_run("inspect", decoder, *flags, *more).stdout)["plan"][-1]["flops"]
        for more in ([], ["--last-position", "logits"])
    )
    assert whole >= 60 * last
