#pragma once

// Every OpenCL function that the runtime calls, without its "cl". All are in OpenCL 1.2.
#define ONNXCL_OPENCL_FUNCTIONS(X) \
  X(BuildProgram)                  \
  X(CreateBuffer)                  \
  X(CreateCommandQueue)            \
  X(CreateContext)                 \
  X(CreateImage)                   \
  X(CreateKernel)                  \
  X(CreateProgramWithBinary)       \
  X(CreateProgramWithSource)       \
  X(CreateSubBuffer)               \
  X(EnqueueBarrierWithWaitList)    \
  X(EnqueueCopyBuffer)             \
  X(EnqueueCopyBufferToImage)      \
  X(EnqueueMapBuffer)              \
  X(EnqueueMarkerWithWaitList)     \
  X(EnqueueNDRangeKernel)          \
  X(EnqueueReadBuffer)             \
  X(EnqueueUnmapMemObject)         \
  X(EnqueueWriteBuffer)            \
  X(Finish)                        \
  X(Flush)                         \
  X(GetCommandQueueInfo)           \
  X(GetContextInfo)                \
  X(GetDeviceIDs)                  \
  X(GetDeviceInfo)                 \
  X(GetEventProfilingInfo)         \
  X(GetKernelWorkGroupInfo)        \
  X(GetMemObjectInfo)              \
  X(GetPlatformIDs)                \
  X(GetPlatformInfo)               \
  X(GetProgramBuildInfo)           \
  X(GetProgramInfo)                \
  X(ReleaseCommandQueue)           \
  X(ReleaseContext)                \
  X(ReleaseDevice)                 \
  X(ReleaseEvent)                  \
  X(ReleaseKernel)                 \
  X(ReleaseMemObject)              \
  X(ReleaseProgram)                \
  X(RetainCommandQueue)            \
  X(RetainContext)                 \
  X(RetainDevice)                  \
  X(RetainMemObject)               \
  X(SetKernelArg)                  \
  X(WaitForEvents)
