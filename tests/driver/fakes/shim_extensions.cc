#include "tests/driver/fakes/shim_extensions.h"

#include <algorithm>
#include <array>
#include <vector>

#include "tests/driver/fakes/fake_android.h"

namespace onnxcl::shim {
namespace {

using Size = std::array<size_t, 3>;
using Arguments = std::map<cl_uint, std::string>;

// A recording keeps the arguments that its kernels had at the time.
struct Recording {
  struct Launch {
    cl_kernel kernel;
    Arguments arguments;
    Size offset;
    Size global;
    Size local;
  };

  cl_command_queue queue;
  std::vector<Launch> launches;
  bool has_ended = false;
};

State* state = nullptr;
ocl::FunctionTable plain;
// These count the objects that they make.
decltype(&clCreateBuffer) counted_create_buffer = nullptr;
decltype(&clCreateCommandQueue) counted_create_queue = nullptr;
auto& arguments = *new std::map<cl_kernel, Arguments>;
// Qualcomm's recordable queues, with the recording that each is making.
auto& recordable = *new std::map<cl_command_queue, Recording*>;

bool IsPlaying() { return !state->settings.extensions.empty(); }

void Note(const std::string& name) {
  const std::lock_guard lock(state->mutex);
  ++state->calls[name];
}

cl_int SetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (IsPlaying()) {
    const std::lock_guard lock(state->mutex);
    arguments[kernel][index].assign(static_cast<const char*>(value), size);
  }
  return plain.SetKernelArg(kernel, index, size, value);
}

cl_int ReleaseKernel(cl_kernel kernel) {
  const std::lock_guard lock(state->mutex);
  arguments.erase(kernel);
  return plain.ReleaseKernel(kernel);
}

Recording* NewRecording(cl_command_queue queue) {
  const std::lock_guard lock(state->mutex);
  auto* recording = new Recording{queue};
  state->references[recording] = 1;
  return recording;
}

cl_int EndRecording(Recording* recording) {
  recording->has_ended = true;
  recordable.erase(recording->queue);
  return CL_SUCCESS;
}

cl_int ReleaseRecording(Recording* recording) {
  const std::lock_guard lock(state->mutex);
  state->references.erase(recording);
  delete recording;
  return CL_SUCCESS;
}

cl_int Record(Recording& recording, cl_kernel kernel, const size_t* offset, const size_t* global,
              const size_t* local) {
  const auto size = [](const size_t* at) { return at ? Size{at[0], at[1], at[2]} : Size{}; };
  const bool drops_offsets = state->settings.damage == "extensions";
  recording.launches.push_back({kernel, arguments[kernel], size(drops_offsets ? nullptr : offset),
                                size(global), size(local)});
  return recording.has_ended ? CL_INVALID_OPERATION : CL_SUCCESS;
}

cl_int Replay(cl_command_queue queue, const Recording& recording) {
  if (!recording.has_ended) return CL_INVALID_OPERATION;
  Note("Replay");
  const auto set = [](cl_kernel kernel, const Arguments& all) {
    for (const auto& [index, bytes] : all) {
      plain.SetKernelArg(kernel, index, bytes.size(), bytes.data());
    }
  };
  for (const auto& [kernel, recorded, offset, global, local] : recording.launches) {
    set(kernel, recorded);
    const cl_int status = plain.EnqueueNDRangeKernel(queue, kernel, 3, offset.data(), global.data(),
                                                     local.data(), 0, nullptr, nullptr);
    set(kernel, arguments[kernel]);
    if (status != CL_SUCCESS) return status;
  }
  return CL_SUCCESS;
}

// cl_khr_command_buffer.
Recording* CreateCommandBuffer(cl_uint /*count*/, const cl_command_queue* queues,
                               const void* /*properties*/, cl_int* /*status*/) {
  return NewRecording(queues[0]);
}

cl_int CommandKernel(Recording* recording, cl_command_queue /*queue*/, const void* /*properties*/,
                     cl_kernel kernel, cl_uint /*rank*/, const size_t* offset, const size_t* global,
                     const size_t* local, cl_uint wait_count, const cl_uint* waits, cl_uint* point,
                     void* /*handle*/) {
  const auto number = static_cast<cl_uint>(recording->launches.size());
  if (number > 0 && (wait_count != 1 || waits[0] != number)) return CL_INVALID_VALUE;
  *point = number + 1;
  return Record(*recording, kernel, offset, global, local);
}

cl_int EnqueueCommandBuffer(cl_uint /*count*/, cl_command_queue* /*queues*/, Recording* recording,
                            cl_uint /*wait_count*/, const cl_event* /*waits*/,
                            cl_event* /*event*/) {
  return Replay(recording->queue, *recording);
}

// cl_qcom_recordable_queues.
cl_command_queue CreateCommandQueue(cl_context context, cl_device_id device,
                                    cl_command_queue_properties properties, cl_int* status) {
  constexpr cl_command_queue_properties kRecordable = 1U << 30;
  cl_command_queue queue =
      plain.CreateCommandQueue(context, device, properties & ~kRecordable, status);
  if ((properties & kRecordable) != 0) recordable[queue] = nullptr;
  return queue;
}

Recording* NewQueueRecording(cl_command_queue queue, cl_int* status) {
  if (recordable.contains(queue)) return recordable[queue] = NewRecording(queue);
  *status = CL_INVALID_COMMAND_QUEUE;
  return nullptr;
}

cl_int EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                            const size_t* offset, const size_t* global, const size_t* local,
                            cl_uint wait_count, const cl_event* waits, cl_event* event) {
  if (recordable.contains(queue)) return Record(*recordable[queue], kernel, offset, global, local);
  return plain.EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, wait_count, waits,
                                    event);
}

cl_int EnqueueRecording(cl_command_queue queue, Recording* recording, size_t /*unused*/,
                        const void* /*arguments*/, size_t /*unused*/, const void* /*offsets*/,
                        size_t /*unused*/, const void* /*globals*/, size_t /*unused*/,
                        const void* /*locals*/, cl_uint /*wait_count*/, const cl_event* /*waits*/,
                        cl_event* /*event*/) {
  return Replay(queue, *recording);
}

// Both kinds of import. A damaged one leaves out the gap between the planes.
cl_mem Import(decltype(&clCreateBuffer) create, cl_context context, void* handle, cl_int* status) {
  std::vector<uint8_t>& bytes = static_cast<HardwareBuffer*>(handle)->bytes;
  Note("Import");
  if (state->settings.damage != "extensions") {
    return create(context, CL_MEM_USE_HOST_PTR, bytes.size(), bytes.data(), status);
  }
  std::vector<uint8_t> packed = bytes;
  const auto chroma =
      packed.begin() + static_cast<ptrdiff_t>(static_cast<HardwareBuffer*>(handle)->chroma());
  std::copy(chroma, packed.end(), chroma - HardwareBuffer::kGap);
  std::fill(chroma, packed.end(), 0);
  return create(context, CL_MEM_COPY_HOST_PTR, packed.size(), packed.data(), status);
}

cl_mem ImportMemory(cl_context context, cl_mem_flags /*flags*/, const intptr_t* properties,
                    void* memory, size_t size, cl_int* status) {
  *status = CL_INVALID_VALUE;
  if (properties[0] != 0x40B2 || properties[1] != 0x41E2 || size != SIZE_MAX) return nullptr;
  return Import(counted_create_buffer, context, memory, status);
}

cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                    cl_int* status) {
  struct Pointer {
    cl_uint type;
    cl_uint cache_policy;
    void* buffer;
  };
  if ((flags & 1 << 29) == 0) return plain.CreateBuffer(context, flags, bytes, host, status);
  *status = CL_INVALID_VALUE;
  const auto* pointer = static_cast<const Pointer*>(host);
  if (pointer->type != 0x4119 || (flags & CL_MEM_USE_HOST_PTR) == 0) return nullptr;
  return Import(plain.CreateBuffer, context, pointer->buffer, status);
}

// Priorities are noted among the calls, as "Priority KEY=VALUE" in decimal.
void NotePriority(uint64_t key, uint64_t value) {
  Note("Priority " + std::to_string(key) + "=" + std::to_string(value));
}

cl_command_queue CreateQueueWithProperties(cl_context context, cl_device_id device,
                                           const cl_ulong* properties, cl_int* status) {
  cl_command_queue_properties flags = 0;
  for (; properties[0] != 0; properties += 2) {
    if (properties[0] == CL_QUEUE_PROPERTIES) {
      flags = properties[1];
    } else {
      NotePriority(properties[0], properties[1]);
    }
  }
  return counted_create_queue(context, device, flags, status);
}

cl_context CreateContext(const cl_context_properties* properties, cl_uint count,
                         const cl_device_id* devices,
                         void (*notify)(const char*, const void*, size_t, void*), void* data,
                         cl_int* status) {
  if (!IsPlaying() || properties[2] == 0) {
    return plain.CreateContext(properties, count, devices, notify, data, status);
  }
  NotePriority(properties[2], properties[3]);
  const std::array<cl_context_properties, 3> platform = {properties[0], properties[1], 0};
  return plain.CreateContext(platform.data(), count, devices, notify, data, status);
}

cl_int GetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value,
                     size_t* size) {
  if (!IsPlaying() || name != CL_DEVICE_EXTENSIONS) {
    return plain.GetDeviceInfo(device, name, room, value, size);
  }
  const std::string& names = state->settings.extensions;
  if (size != nullptr) *size = names.size() + 1;
  if (value != nullptr) std::copy_n(names.c_str(), names.size() + 1, static_cast<char*>(value));
  return CL_SUCCESS;
}

}  // namespace

void PlayExtensions(State& shim, ocl::FunctionTable& played, std::map<std::string, void*>& hooks) {
  state = &shim;
  plain = played;
  counted_create_buffer = reinterpret_cast<decltype(&clCreateBuffer)>(hooks["clCreateBuffer"]);
  counted_create_queue =
      reinterpret_cast<decltype(&clCreateCommandQueue)>(hooks["clCreateCommandQueue"]);
  played.CreateBuffer = CreateBuffer;
  played.CreateCommandQueue = CreateCommandQueue;
  played.CreateContext = CreateContext;
  played.EnqueueNDRangeKernel = EnqueueNDRangeKernel;
  played.GetDeviceInfo = GetDeviceInfo;
  played.ReleaseKernel = ReleaseKernel;
  played.SetKernelArg = SetKernelArg;
  const auto add = [&](const char* name, auto* function) {
    hooks[name] = reinterpret_cast<void*>(function);
  };
  add("clCreateCommandBufferKHR", CreateCommandBuffer);
  add("clCommandNDRangeKernelKHR", CommandKernel);
  add("clFinalizeCommandBufferKHR", EndRecording);
  add("clEnqueueCommandBufferKHR", EnqueueCommandBuffer);
  add("clReleaseCommandBufferKHR", ReleaseRecording);
  add("clNewRecordingQCOM", NewQueueRecording);
  add("clEndRecordingQCOM", EndRecording);
  add("clEnqueueRecordingQCOM", EnqueueRecording);
  add("clReleaseRecordingQCOM", ReleaseRecording);
  add("clImportMemoryARM", ImportMemory);
  add("clCreateCommandQueueWithProperties", CreateQueueWithProperties);
}

}  // namespace onnxcl::shim
