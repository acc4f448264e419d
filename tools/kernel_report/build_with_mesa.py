"""Builds each OpenCL file that is named, and saves what Mesa prints meanwhile as FILE.listing.

Runs among Mesa's own packages, so it has only the standard library.
"""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

CL_DEVICE_TYPE_GPU = 4
CL_PROGRAM_BUILD_LOG = 0x1183
CL_KERNEL_WORK_GROUP_SIZE = 0x11B0

cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = c_void_p
cl.clCreateProgramWithSource.restype = c_void_p


def build(context: c_void_p, device: c_void_p, source: bytes) -> None:
    options = source.partition(b"\n")[0].removeprefix(b"// options:")
    text = c_char_p(source)
    program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(text), None, None))
    if cl.clBuildProgram(program, 1, byref(device), options, None, None) == 0:
        # The back end works on another thread; a question about the kernel waits for it.
        kernel, size = c_void_p(), c_size_t()
        cl.clCreateKernelsInProgram(program, 1, byref(kernel), None)
        room = c_size_t(ctypes.sizeof(size))
        cl.clGetKernelWorkGroupInfo(
            kernel, device, CL_KERNEL_WORK_GROUP_SIZE, room, byref(size), None
        )
        cl.clReleaseKernel(kernel)
    else:
        log = ctypes.create_string_buffer(1 << 20)
        room = c_size_t(len(log))
        cl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, room, log, None)
        os.write(2, log.value)
    cl.clReleaseProgram(program)
    ctypes.CDLL(None).fflush(None)


def main() -> None:
    platform, device = c_void_p(), c_void_p()
    cl.clGetPlatformIDs(1, byref(platform), None)
    if cl.clGetDeviceIDs(platform, c_uint64(CL_DEVICE_TYPE_GPU), 1, byref(device), None) != 0:
        sys.exit("Mesa offers no device")
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    for path in map(Path, sys.argv[1:]):
        with path.with_suffix(".listing").open("wb") as listing:
            os.dup2(listing.fileno(), 1)
            os.dup2(listing.fileno(), 2)
            build(context, device, path.read_bytes())


if __name__ == "__main__":
    main()
