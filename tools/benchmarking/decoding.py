"""Times the decoder through the Python package, up to its last logits on the host."""

import functools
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
    return onnxcl.InferenceSession(
        path, device=device, last_position="logits", cache_dir=Path(work) / "cache"
    )


def measure(job: Job) -> dict[str, float]:
    decoder = Decoder(bits=BITS[job.precision])
    session = _session(job.work, job.precision, job.device_name)
    count, past = STEPS[job.subject]
    feeds = decoder.feeds(count, past)
    tokens = feeds["input_ids"]
    state = session.new_state()
    # This first step also seeds the state with a random past.
    session.run(None, feeds, state=state)

    def step(run: Any = session.run) -> Any:
        if count > 1:
            state.reset()
        return run(None, decoder.token_feeds(tokens, state.length), state=state)

    for _ in range(WARMUP_RUNS):
        step()
    milliseconds = median_ms(step, min(job.runs, MOST_TOKENS))
    (logits,), statistics = step(session.run_with_statistics)
    if not np.isfinite(logits).all():
        raise ValueError("the logits are not finite")
    return {"median_ms": milliseconds, "launches": statistics.launches}
