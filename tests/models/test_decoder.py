"""Small decoders against onnxruntime, token by token, and the launches that a layer takes."""

import dataclasses
import importlib

import numpy as np
import onnxruntime
import pytest

SMALL = dict(
    layers=2, hidden=128, heads=4, key_heads=2, head_size=32, intermediate=192, vocabulary=203
)
FULL = pytest.mark.full


@pytest.fixture
def small(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "models")
    decoder = importlib.import_module("decoder").Decoder
    return lambda **changes: decoder(**{**SMALL, "positions": 512, **changes})


def generate(session, decoder, prompt, batch=1, **keep):
    """The logits of a prompt and of three tokens, each step feeding its cache to the next."""
    tokens = np.random.default_rng(2).integers(0, decoder.vocabulary, (batch, prompt + 3))
    feeds = decoder.feeds(prompt, 0, batch)
    logits = []
    for start, end in [(0, prompt), *((n, n + 1) for n in range(prompt, prompt + 3))]:
        feeds.update(decoder.token_feeds(tokens[:, start:end], start))
        first, *caches = session.run(None, feeds, **keep)
        feeds.update(zip(decoder.cache_names(), caches, strict=True))
        logits.append(first.astype(np.float64))
    return logits


@pytest.mark.parametrize(
    ("target", "changes"),
    [
        ("Mali-G610", {}),
        ("CPU", dict(dtype="float32", zero_points=True, bias=True, window=20)),
        pytest.param("H100", {}, marks=FULL),
        pytest.param("AMD", dict(dtype="float32", bits=8, key_heads=1, window=9), marks=FULL),
        pytest.param("Adreno-740", dict(form="pytorch", bits=0, dtype="float32"), marks=FULL),
        pytest.param("CPU", dict(form="pytorch", heads=6, head_size=16, bias=True), marks=FULL),
    ],
)
def test_logits_are_onnxruntimes(onnxcl, small, tmp_path, target, changes):
    decoder = small(**changes)
    path = decoder.save(tmp_path / "model.onnx")
    session = onnxcl.InferenceSession(path, target=target)
    ours = generate(session, decoder, 37, keep_on_device=decoder.cache_names().values())
    theirs = generate(onnxruntime.InferenceSession(path), decoder, 37)
    bound = 1e-4 if decoder.dtype == "float32" else 1e-2
    for got, want in zip(ours, theirs, strict=True):
        assert np.linalg.norm(got - want) < bound * np.linalg.norm(want)


@pytest.mark.parametrize(
    ("target", "changes"),
    [
        ("Mali-G610", {}),
        pytest.param("H100", dict(bits=0, bias=True), marks=FULL),
        pytest.param("Adreno-740", dict(form="pytorch"), marks=FULL),
    ],
)
def test_a_layer_is_at_most_six_launches(onnxcl, small, tmp_path, target, changes):
    """Five, and one more where few key heads leave compute units idle and cannot pass data."""
    launches = []
    # From three layers on, the rotary angles are computed once and not in each.
    for layers in (3, 4):
        decoder = dataclasses.replace(small(**changes), layers=layers)
        session = onnxcl.InferenceSession(decoder.save(tmp_path / f"{layers}.onnx"), target=target)
        feeds = decoder.feeds(1, 37)
        for past in (37, 38):
            feeds.update(decoder.token_feeds(feeds["input_ids"], past))
            (_, *caches), statistics = session.run_with_statistics(
                None, feeds, keep_on_device=decoder.cache_names().values()
            )
            feeds.update(zip(decoder.cache_names(), caches, strict=True))
        launches.append(statistics.launches)
    assert launches[1] - launches[0] <= 6
