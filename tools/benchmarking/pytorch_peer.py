"""PyTorch on CUDA at its best: batch norm folded, channels last, and a CUDA graph replayed."""

import copy
import functools
import statistics
from itertools import pairwise
from typing import Any

import model_folder
import suite_networks
import torch
from suite import SUITE
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarking.peers import Job, median_ms
from benchmarking.results import relative_l2
from benchmarking.workloads import MatMul

CONVOLUTIONS = (torch.nn.Conv2d, torch.nn.Conv3d)
WARMUP_RUNS = 3
MATMUL_RUNS = 9


def measure(job: Job) -> dict[str, float]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = job.precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = job.precision != "fp32"
    with torch.no_grad():
        return _time_matmul(job) if job.part == "matmul" else _time_model(job)


def prepare(job: Job, device: str) -> tuple[Any, Any]:
    """The network and its first input. BERT's mask of ones is left out, which only helps it."""
    network = copy.deepcopy(_folded_network(job.subject)).to(device)
    first = next(iter(model_folder.read_tensors(job.folder, "input").values()))
    data = torch.from_numpy(first.copy()).to(device)
    if job.precision == "fp16":
        network = network.half()
        data = data.half() if data.is_floating_point() else data
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(data.dim())
    if job.precision != "fp32" and layout is not None:
        network = network.to(memory_format=layout)
        data = data.contiguous(memory_format=layout)
    return network, data


@functools.lru_cache(maxsize=1)
def _folded_network(name: str) -> Any:
    network = suite_networks.make_network(SUITE[name])
    # In these networks a batch norm is registered right after the convolution that feeds it.
    for parent in list(network.modules()):
        for (first_name, first), (second_name, second) in pairwise(list(parent.named_children())):
            if isinstance(first, CONVOLUTIONS) and isinstance(second, suite_networks.BATCH_NORMS):
                setattr(parent, first_name, fuse_conv_bn_eval(first, second))
                setattr(parent, second_name, torch.nn.Identity())
    return network


def capture(network: Any, data: Any) -> tuple[Any, Any]:
    # Algorithm searches and compilation cannot happen during capture, so they go first.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARMUP_RUNS):
            network(data)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = network(data)
    return graph, output


def _time_model(job: Job) -> dict[str, float]:
    network, data = prepare(job, "cuda")
    if job.runtime == "torch.compile":
        torch.compiler.reset()
        network = torch.compile(network, dynamic=False)
    graph, output = capture(network, data)
    on_host = torch.empty(output.shape, dtype=output.dtype, pin_memory=True)

    def run() -> None:
        graph.replay()
        on_host.copy_(output)

    for _ in range(job.runs // 5):
        run()
    milliseconds = median_ms(run, job.runs)
    (expected,) = model_folder.read_tensors(job.folder, "output").values()
    return {"median_ms": milliseconds, "rel_l2": relative_l2(on_host.numpy(), expected)}


def _time_matmul(job: Job) -> dict[str, float]:
    operands = MatMul(job.matmul_size, job.precision, constant_b=True).operands()
    a, b = (torch.from_numpy(operand).cuda() for operand in operands)
    multiply = torch.mm
    if job.precision == "int8":
        # cuBLAS's fast integer kernels need B by columns.
        multiply, b = torch._int_mm, b.t().contiguous().t()
    multiply(a, b)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(MATMUL_RUNS + 1)]
    for event in events:
        multiply(a, b)
        event.record()
    torch.cuda.synchronize()
    times = [events[i].elapsed_time(events[i + 1]) for i in range(MATMUL_RUNS)]
    milliseconds = statistics.median(times)
    return {"kernel_ms": milliseconds, "tera_ops": 2 * job.matmul_size**3 / milliseconds / 1e9}
