"""onnxruntime on the CPU, with its default optimisations."""

import os

import model_folder
import onnxruntime

from benchmarking.peers import Job, median_ms


def measure(job: Job) -> dict[str, float]:
    options = onnxruntime.SessionOptions()
    # By default it counts the machine's cores, not those that this process may use.
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(
        str(job.folder / "model.onnx"), options, providers=["CPUExecutionProvider"]
    )
    feeds = model_folder.read_tensors(job.folder, "input")
    return {"median_ms": median_ms(lambda: session.run(None, feeds), job.runs)}
