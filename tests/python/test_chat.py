"""The chat example on SmolLM2, against onnxruntime's tokens. It needs tools/setup --full."""

import importlib
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

pytestmark = pytest.mark.full

TOKENS = 12


@pytest.fixture(scope="module")
def folder(root):
    folder = root / "models/downloads/smollm2-int4"
    if not (folder / "tokenizer.json").exists():
        subprocess.run([sys.executable, root / "models/fetch_smollm2.py"], check=True)
    return folder


@pytest.fixture(scope="module")
def oracle(folder):
    model = onnx.load(folder / "model.onnx")
    for node in model.graph.node:
        for attribute in node.attribute:
            # At the exported level, onnxruntime rounds activations to 8 bits.
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return onnxruntime.InferenceSession(model.SerializeToString())


def best_tokens(oracle, tokens):
    """For each position, the token that follows it."""
    feeds = {x.name: np.zeros((1, 3, 0, 64), np.float32) for x in oracle.get_inputs()}
    feeds |= {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, len(tokens)), int)}
    return oracle.run(["logits"], feeds)[0][0].argmax(-1).tolist()


def test_two_turns_give_onnxruntimes_tokens(onnxcl, root, folder, oracle, monkeypatch):
    monkeypatch.syspath_prepend(root / "models")
    chat = importlib.import_module("chat").Chat(folder)
    for message in ("What is the capital of France?", "Tell me more about it."):
        answer = list(chat.reply(message, TOKENS))
        prompt = chat.tokenizer.encode(
            chat.tokenizer.apply_chat_template(
                chat.messages[:-1], add_generation_prompt=True, tokenize=False
            ),
            add_special_tokens=False,
        )
        assert len(answer) > 4
        assert answer == best_tokens(oracle, prompt + answer[:-1])[len(prompt) - 1 :]
    assert "Paris" in chat.messages[1]["content"]
