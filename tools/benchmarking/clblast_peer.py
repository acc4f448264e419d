"""CLBlast's float32 GEMM, on the OpenCL device that onnxcl uses."""

import ctypes
import ctypes.util
from ctypes import byref, c_float, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from benchmarking.peers import Job, median_ms
from benchmarking.results import relative_l2
from benchmarking.workloads import MatMul

CL_DEVICE_TYPE_ALL = c_uint64(0xFFFFFFFF)
CL_DEVICE_NAME = 0x102B
CL_MEM_COPY_HOST_PTR = c_uint64(1 << 5)
ROW_MAJOR = 101
NOT_TRANSPOSED = 111
MOST_HANDLES = 64


def measure(job: Job) -> dict[str, float]:
    cl = ctypes.CDLL("libOpenCL.so.1")
    clblast = ctypes.CDLL(ctypes.util.find_library("clblast"))
    device = _find_device(cl, job.device_name)
    context = _create(cl.clCreateContext, None, 1, byref(device), None, None)
    queue = _create(cl.clCreateCommandQueue, context, device, c_uint64(0))

    a, b = MatMul(job.matmul_size, "fp32", constant_b=True).operands()
    c = np.zeros_like(a)
    size, zero, byte_size = c_size_t(job.matmul_size), c_size_t(0), c_size_t(a.nbytes)
    buffers = [
        _create(cl.clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, byte_size, matrix.ctypes)
        for matrix in (a, b, c)
    ]
    in_a, in_b, out = ((buffer, zero, size) for buffer in buffers)
    arguments = (ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, size, size, size, c_float(1))

    def run() -> None:
        _check(clblast.CLBlastSgemm(*arguments, *in_a, *in_b, c_float(0), *out, byref(queue), None))
        _check(cl.clFinish(queue))

    milliseconds = median_ms(run, job.runs)
    _check(cl.clEnqueueReadBuffer(queue, buffers[2], 1, zero, byte_size, c.ctypes, 0, None, None))
    return {
        "kernel_ms": milliseconds,
        "tera_ops": 2 * job.matmul_size**3 / milliseconds / 1e9,
        "rel_l2": relative_l2(c[-1], a[-1] @ b),
    }


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"OpenCL status {status}")


def _create(function: Any, *arguments: Any) -> c_void_p:
    status = ctypes.c_int()
    function.restype = c_void_p
    handle = function(*arguments, byref(status))
    _check(status.value)
    return c_void_p(handle)


def _list(function: Any, *arguments: Any) -> list[c_void_p]:
    handles, count = (c_void_p * MOST_HANDLES)(), c_uint()
    if function(*arguments, MOST_HANDLES, handles, byref(count)) != 0:
        return []
    return [c_void_p(handle) for handle in handles[: count.value]]


def _find_device(cl: ctypes.CDLL, wanted: str) -> c_void_p:
    for platform in _list(cl.clGetPlatformIDs):
        for device in _list(cl.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL):
            name = ctypes.create_string_buffer(1024)
            _check(cl.clGetDeviceInfo(device, CL_DEVICE_NAME, c_size_t(len(name)), name, None))
            if name.value.decode().strip() == wanted.strip():
                return device
    raise RuntimeError(f"no OpenCL device is named {wanted}")
