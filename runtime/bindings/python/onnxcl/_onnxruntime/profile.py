"""The trace that SessionOptions.enable_profiling asks for, in Chrome's format."""

import json
import os
import threading
import time
from pathlib import Path


class Profile:
    """One event for each run. `onnx-run profile` times kernels."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._events: list[dict[str, object]] = []

    def add_run(self, start_ns: int) -> None:
        self._events.append(
            {
                "cat": "Session",
                "name": "model_run",
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": (start_ns - self.start_ns) // 1000,
                "dur": (time.time_ns() - start_ns) // 1000,
                "args": {},
            }
        )

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path
