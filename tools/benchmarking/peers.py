"""Times other runtimes in a worker process, so that a crash or a hang costs one measurement.

Run as a module, this is that worker: it reads jobs as JSON and prints a line for each.
"""

import ctypes.util
import importlib
import importlib.util
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarking.results import OURS, Measurement

# Each has `measure(job)`, which returns the values of a Measurement.
MODULES = {
    "pytorch": "pytorch_peer",
    "torch.compile": "pytorch_peer",
    "onnxruntime": "onnxruntime_peer",
    "clblast": "clblast_peer",
}
DECODER_MODULES = {OURS: "decoding", "torch.compile": "pytorch_decoder"}
TIME_BUDGET_S = 1.0
FEWEST_RUNS = 3


@dataclass(frozen=True)
class Job:
    part: str
    subject: str
    runtime: str
    precision: str
    work: str
    device_name: str
    runs: int
    matmul_size: int
    timeout: int

    @property
    def folder(self) -> Path:
        return Path(self.work) / self.subject


def is_available(runtime: str, device_name: str) -> bool:
    if runtime == "clblast":
        return ctypes.util.find_library("clblast") is not None
    if runtime == "onnxruntime":
        return True
    return "NVIDIA" in device_name and importlib.util.find_spec("torch") is not None


def median_ms(run: Callable[[], object], runs: int) -> float:
    """After a warm-up. Slow work gets fewer runs."""
    run()
    times: list[float] = []
    while len(times) < runs and (len(times) < FEWEST_RUNS or sum(times) < TIME_BUDGET_S):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def measure_all(jobs: Sequence[Job]) -> Iterator[Measurement]:
    """One worker does jobs until one fails, since that may leave its GPU context unusable."""
    pending = list(jobs)
    while pending:
        command = [sys.executable, "-m", __name__, json.dumps([asdict(job) for job in pending])]
        reported_error = False
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout or []:
                outcome = json.loads(line)
                reported_error = "error" in outcome
                yield _measurement(pending.pop(0), outcome.get("values"), outcome.get("error"))
        if pending and not reported_error:
            yield _measurement(pending.pop(0), None, f"ended with status {worker.returncode}")


def _measurement(job: Job, values: dict[str, float] | None, error: str | None) -> Measurement:
    return Measurement(job.part, job.subject, job.runtime, job.precision, values or {}, error)


def _work(jobs: Sequence[Job]) -> None:
    # Whatever the libraries print must stay out of the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for job in jobs:
        signal.alarm(job.timeout)
        try:
            module = (DECODER_MODULES if job.part == "decoder" else MODULES)[job.runtime]
            values = importlib.import_module(f"benchmarking.{module}").measure(job)
        except Exception as error:
            print(json.dumps({"error": repr(error)[:2000]}), file=replies, flush=True)
            return
        print(json.dumps({"values": values}), file=replies, flush=True)


if __name__ == "__main__":
    _work([Job(**fields) for fields in json.loads(sys.argv[1])])
