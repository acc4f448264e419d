#pragma once

#include <cstddef>

#include "runtime/cl/device.h"
#include "runtime/cl/driver.h"

// What is used of OpenCL's extensions. Khronos's headers lack some, and change others.
namespace onnxcl::ocl::extension {

// With clCreateCommandQueueWithProperties.
inline constexpr char kQueuePriorities[] = "cl_khr_priority_hints";
inline constexpr cl_ulong kQueuePriority = 0x1096;
inline constexpr cl_ulong kQueueHigh = 1;
inline constexpr cl_ulong kQueueLow = 4;
using CreateQueue = cl_command_queue(cl_context, cl_device_id, const cl_ulong* properties, cl_int*);

inline constexpr char kContextPriorities[] = "cl_qcom_priority_hint";
inline constexpr cl_context_properties kContextPriority = 0x40C9;
inline constexpr cl_context_properties kContextHigh = 0x40CA;
inline constexpr cl_context_properties kContextLow = 0x40CC;

// cl_khr_command_buffer. These have kept their form through its provisional versions.
using CreateCommandBuffer = void*(cl_uint, const cl_command_queue*, const void*, cl_int*);
using CommandKernel = cl_int(void*, cl_command_queue, const void*, cl_kernel, cl_uint,
                             const size_t* offset, const size_t* global, const size_t* local,
                             cl_uint, const cl_uint* waits, cl_uint* point, void*);
using EnqueueCommandBuffer = cl_int(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*,
                                    cl_event*);

// cl_qcom_recordable_queues.
inline constexpr cl_command_queue_properties kQueueRecordable = 1U << 30;
using NewRecording = void*(cl_command_queue, cl_int*);
using EnqueueRecording = cl_int(cl_command_queue, void*, size_t, const void*, size_t, const void*,
                                size_t, const void*, size_t, const void*, cl_uint, const cl_event*,
                                cl_event*);

// Ends or releases either kind of recording.
using UseRecording = cl_int(void*);

// cl_arm_import_memory_android_hardware_buffer.
inline constexpr intptr_t kImportType = 0x40B2;
inline constexpr intptr_t kImportHardwareBuffer = 0x41E2;
using ImportMemory = cl_mem(cl_context, cl_mem_flags, const intptr_t*, void*, size_t, cl_int*);

// cl_qcom_android_ahardwarebuffer_host_ptr.
inline constexpr cl_mem_flags kExtendedHostPointer = 1 << 29;
struct HardwareBufferPointer {
  cl_uint allocation_type = 0x4119;
  cl_uint cache_policy = 0x40A5;  // Write back.
  void* hardware_buffer;
};

// Null if the driver lacks it.
void* FindAddress(const Device& device, const char* name);
// Throws kDevice if the driver lacks it.
void* RequireAddress(const Device& device, const char* name);

template <typename Function>
Function* Require(const Device& device, const char* name) {
  return reinterpret_cast<Function*>(RequireAddress(device, name));
}

}  // namespace onnxcl::ocl::extension
