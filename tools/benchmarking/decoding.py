"""Times the decoder through the Python package, up to its last logits on the host."""

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from decoder import Decoder

from benchmarking.peers import Job, median_ms

# New tokens, and those before them.
STEPS = {
    "token, past 128": (1, 128),
    "token, past 2,048": (1, 2048),
    "token, past 8,192": (1, 8192),
    "prompt of 512": (512, 0),
}
BITS = {"4-bit": 4, "fp16": 0}
WARMUP_RUNS = 5
# The cache grows with each token, so more would stray from the past that is named.
MOST_TOKENS = 50


@functools.lru_cache(maxsize=1)
def _session(work: str, precision: str, device: str) -> Any:
    import onnxcl

    path = Path(work) / f"decoder-{precision}" / "model.onnx"
    if not path.exists():
        Decoder(bits=BITS[precision]).save(path)
    return onnxcl.InferenceSession(path, device=device, cache_dir=Path(work) / "cache")


def measure(job: Job) -> dict[str, float]:
    decoder = Decoder(bits=BITS[job.precision])
    session = _session(job.work, job.precision, job.device_name)
    count, past = STEPS[job.subject]
    feeds = decoder.feeds(count, past)
    tokens = feeds["input_ids"]
    caches = decoder.cache_names()
    lengths = itertools.count(past) if count == 1 else itertools.repeat(0)

    def step(run: Any = session.run) -> Any:
        feeds.update(decoder.token_feeds(tokens, next(lengths)))
        return run(None, feeds, keep_on_device=caches.values())

    def run() -> None:
        _, *present = step()
        if count == 1:
            feeds.update(zip(caches, present, strict=True))

    for _ in range(WARMUP_RUNS):
        run()
    milliseconds = median_ms(run, min(job.runs, MOST_TOKENS))
    (logits, *_), statistics = step(session.run_with_statistics)
    if not np.isfinite(logits).all():
        raise ValueError("the logits are not finite")
    return {"median_ms": milliseconds, "launches": statistics.launches}
