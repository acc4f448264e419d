"""The decoder in PyTorch at its best: fp16, a static cache, torch.compile and a CUDA graph."""

import functools
from typing import Any

import torch
from decoder import EPSILON, Decoder
from torch.nn import functional

from benchmarking.decoding import STEPS
from benchmarking.peers import Job, median_ms
from benchmarking.pytorch_peer import capture

SIZES = Decoder()


def measure(job: Job) -> dict[str, float]:
    """Times a step up to its last position's logits on the host."""
    count, past = STEPS[job.subject]
    tokens = torch.randint(SIZES.vocabulary, (1, count), device="cuda")
    shape = (1, SIZES.key_heads, past + count, SIZES.head_size)
    caches = [[_random(*shape), _random(*shape)] for _ in range(SIZES.layers)]
    positions = torch.arange(past, past + count, device="cuda")
    angles = _random(count, SIZES.head_size)
    turn = (angles.cos(), angles.sin())
    embedding, layers, head = _weights()
    # One layer serves them all, which keeps compiling short.
    layer = torch.compile(_layer, dynamic=False)
    last = torch.compile(_last_logits, dynamic=False)
    nothing = torch.zeros(1, count, SIZES.hidden, device="cuda", dtype=torch.float16)

    def step(tokens: Any) -> Any:
        stream, added = functional.embedding(tokens, embedding), nothing
        for weights, cache in zip(layers, caches, strict=True):
            stream, added = layer(stream, added, weights, cache, positions, turn)
        return last(stream, added, *head)

    with torch.no_grad():
        graph, logits = capture(step, tokens)
    on_host = torch.empty(logits.shape, dtype=logits.dtype, pin_memory=True)

    def run() -> None:
        graph.replay()
        on_host.copy_(logits)

    for _ in range(job.runs // 5):
        run()
    return {"median_ms": median_ms(run, job.runs)}


def _random(*shape: int) -> Any:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def _matrix(columns: int, channels: int) -> Any:
    return _random(columns, channels) * channels**-0.5


@functools.cache
def _weights() -> tuple[Any, list[dict[str, Any]], tuple[Any, Any]]:
    d = SIZES
    layers = [
        {
            "first_gain": 1 + 0.1 * _random(d.hidden),
            "q": _matrix(d.heads * d.head_size, d.hidden),
            "k": _matrix(d.key_heads * d.head_size, d.hidden),
            "v": _matrix(d.key_heads * d.head_size, d.hidden),
            "out": _matrix(d.hidden, d.heads * d.head_size),
            "second_gain": 1 + 0.1 * _random(d.hidden),
            "gate": _matrix(d.intermediate, d.hidden),
            "up": _matrix(d.intermediate, d.hidden),
            "down": _matrix(d.hidden, d.intermediate),
        }
        for _ in range(d.layers)
    ]
    head = (1 + 0.1 * _random(d.hidden), _matrix(d.vocabulary, d.hidden))
    return _random(d.vocabulary, d.hidden), layers, head


def _norm(x: Any, gain: Any) -> Any:
    x = x.float()
    return gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPSILON)).half()


def _rotate(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def _layer(
    stream: Any, added: Any, weights: dict[str, Any], cache: list[Any], positions: Any, turn: Any
) -> tuple[Any, Any]:
    stream = stream + added
    x = _norm(stream, weights["first_gain"])
    count = x.shape[1]
    q, k, v = (
        functional.linear(x, weights[name]).view(1, count, -1, SIZES.head_size).transpose(1, 2)
        for name in ("q", "k", "v")
    )
    keys, values = cache
    keys[:, :, positions] = _rotate(k, *turn)
    values[:, :, positions] = v
    # The cache is just long enough, so no mask keeps the quickest kernels out.
    attended = functional.scaled_dot_product_attention(
        _rotate(q, *turn), keys, values, is_causal=count > 1, enable_gqa=True
    )
    attended = attended.transpose(1, 2).reshape(1, count, -1)
    stream = stream + functional.linear(attended, weights["out"])
    x = _norm(stream, weights["second_gain"])
    gate = functional.silu(functional.linear(x, weights["gate"]))
    return stream, functional.linear(gate * functional.linear(x, weights["up"]), weights["down"])


def _last_logits(stream: Any, added: Any, gain: Any, weights: Any) -> Any:
    return functional.linear(_norm((stream + added)[:, -1], gain), weights)
