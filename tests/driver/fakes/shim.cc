#include "tests/driver/fakes/shim.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <tuple>

#include "runtime/cl/driver.h"
#include "tests/driver/fakes/shim_compiler.h"
#include "tests/driver/fakes/shim_extensions.h"

namespace onnxcl::shim {
namespace {

using ocl::FunctionTable;

constexpr size_t kSmallWorkGroup = 64;
constexpr cl_ulong kSmallLocalMemory = 16 << 10;

// Never destroyed, so that it outlives every user.
State& state = *new State;
FunctionTable real;
// `real`, but for the functions that play another device.
FunctionTable played;

cl_int Answer(const void* data, size_t bytes, size_t room, void* value, size_t* size) {
  if (value != nullptr && room < bytes) return CL_INVALID_VALUE;
  if (value != nullptr) std::memcpy(value, data, bytes);
  if (size != nullptr) *size = bytes;
  return CL_SUCCESS;
}

cl_int GetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value,
                     size_t* size) {
  const Settings& settings = state.settings;
  const auto number = [&](auto x) { return Answer(&x, sizeof(x), room, value, size); };
  const auto text = [&](const std::string& x) {
    return Answer(x.c_str(), x.size() + 1, room, value, size);
  };
  if (name == CL_DRIVER_VERSION && !settings.driver_version.empty()) {
    return text(settings.driver_version);
  }
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && settings.max_allocation_bytes > 0) {
    return number(settings.max_allocation_bytes);
  }
  if (name == CL_DEVICE_MAX_PARAMETER_SIZE && settings.parameter_bytes > 0) {
    return number(static_cast<size_t>(settings.parameter_bytes));
  }
  if (name == CL_DEVICE_SINGLE_FP_CONFIG && settings.inexact_division) {
    return number(cl_device_fp_config{CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN});
  }
  if (name == CL_DEVICE_PROFILE && settings.embedded) return text("EMBEDDED_PROFILE");
  if (name == CL_DEVICE_EXTENSIONS && settings.integer_dot_product) {
    return text("cl_khr_byte_addressable_store cl_khr_integer_dot_product");
  }
  switch (settings.small_gpu ? name : 0) {
    case CL_DEVICE_NAME:
      return text("Small GPU");
    case CL_DEVICE_TYPE:
      return number(cl_device_type{CL_DEVICE_TYPE_GPU});
    case CL_DEVICE_EXTENSIONS:
      return text("cl_khr_byte_addressable_store cl_khr_global_int32_base_atomics");
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return number(kSmallWorkGroup);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return number(std::array{kSmallWorkGroup, kSmallWorkGroup, kSmallWorkGroup});
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return number(kSmallLocalMemory);
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT:
      return number(cl_uint{1});
    case CL_DEVICE_IMAGE_SUPPORT:
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return number(cl_bool{CL_FALSE});
    default:
      return real.GetDeviceInfo(device, name, room, value, size);
  }
}

cl_int GetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void* value,
                       size_t* size) {
  const std::string& given = state.settings.platform;
  if (name != CL_PLATFORM_NAME || given.empty()) {
    return real.GetPlatformInfo(platform, name, room, value, size);
  }
  return Answer(given.c_str(), given.size() + 1, room, value, size);
}

// Zero if it is the real device's.
size_t KernelWorkGroupLimit() {
  if (state.settings.kernel_work_group_size > 0) return state.settings.kernel_work_group_size;
  return state.settings.small_gpu ? kSmallWorkGroup : 0;
}

cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                              size_t room, void* value, size_t* size) {
  const size_t limit = KernelWorkGroupLimit();
  if (name == CL_KERNEL_WORK_GROUP_SIZE && limit > 0) {
    return Answer(&limit, sizeof(limit), room, value, size);
  }
  return real.GetKernelWorkGroupInfo(kernel, device, name, room, value, size);
}

cl_program CreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                   const size_t* lengths, cl_int* status) {
  std::string source;
  for (cl_uint i = 0; i < count; ++i) source.append(texts[i], lengths[i]);
  source = PlayedSource(state.settings, source);
  const char* text = source.c_str();
  return real.CreateProgramWithSource(context, 1, &text, nullptr, status);
}

cl_int BuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                    const char* options, void (*notify)(cl_program, void*), void* data) {
  return real.BuildProgram(program, count, devices, PlayedOptions(state.settings, options).c_str(),
                           notify, data);
}

cl_kernel CreateKernel(cl_program program, const char* name, cl_int* status) {
  cl_kernel kernel = real.CreateKernel(program, name, status);
  const std::lock_guard lock(state.mutex);
  if (kernel != nullptr) state.kernel_names[kernel] = name;
  return kernel;
}

cl_int SetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (const int64_t limit = state.settings.parameter_bytes; limit > 0) {
    const std::lock_guard lock(state.mutex);
    state.argument_bytes[kernel][static_cast<int>(index)] = static_cast<int64_t>(size);
    int64_t total = 0;
    for (const auto& [other, bytes] : state.argument_bytes[kernel]) {
      total = (total + bytes - 1) / bytes * bytes + bytes;
    }
    if (total > limit || index >= limit / 8) return CL_OUT_OF_RESOURCES;
  }
  return real.SetKernelArg(kernel, index, size, value);
}

cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                    cl_int* status) {
  if (state.settings.max_allocation_bytes > 0 && bytes > state.settings.max_allocation_bytes) {
    *status = CL_INVALID_BUFFER_SIZE;
    return nullptr;
  }
  cl_mem memory = real.CreateBuffer(context, flags, bytes, host, status);
  const std::lock_guard lock(state.mutex);
  if (memory != nullptr) state.buffer_bytes[memory] = static_cast<int64_t>(bytes);
  int64_t total = 0;
  for (const auto& [buffer, size] : state.buffer_bytes) total += size;
  state.peak_buffer_bytes = std::max(state.peak_buffer_bytes, total);
  return memory;
}

cl_mem CreateImage(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                   const cl_image_desc* description, void* host, cl_int* status) {
  *status = CL_INVALID_OPERATION;
  if (state.settings.small_gpu) return nullptr;
  return real.CreateImage(context, flags, format, description, host, status);
}

void Count(void* object, int change) {
  const std::lock_guard lock(state.mutex);
  const int references = state.references[object] += change;
  if (references < 0) ++state.bad_releases;
  if (references > 0) return;
  state.references.erase(object);
  state.buffer_bytes.erase(object);
  state.argument_bytes.erase(object);
  state.kernel_names.erase(object);
}

cl_int EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                            const size_t* offset, const size_t* global, const size_t* local,
                            cl_uint wait_count, const cl_event* waits, cl_event* event) {
  if (state.settings.damage == "crash") {
    const std::lock_guard lock(state.mutex);
    if (state.kernel_names[kernel] == state.settings.corrupt) std::abort();
  }
  if (state.settings.damage == "offsets") offset = nullptr;
  size_t work_items = 1;
  for (cl_uint axis = 0; axis < rank; ++axis) work_items *= local[axis];
  const size_t limit = KernelWorkGroupLimit();
  if (limit > 0 && work_items > limit) return CL_INVALID_WORK_GROUP_SIZE;
  cl_ulong local_bytes = 0;
  real.GetKernelWorkGroupInfo(kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof(local_bytes),
                              &local_bytes, nullptr);
  if (state.settings.small_gpu && local_bytes > kSmallLocalMemory) return CL_OUT_OF_RESOURCES;
  const cl_int status = real.EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local,
                                                  wait_count, waits, event);
  if (status == CL_SUCCESS && event != nullptr) Count(*event, 1);
  return status;
}

cl_int EnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint wait_count, const cl_event* waits,
                                 cl_event* event) {
  const cl_int status = real.EnqueueMarkerWithWaitList(queue, wait_count, waits, event);
  if (status == CL_SUCCESS && event != nullptr) Count(*event, 1);
  return status;
}

// Counts the call. Those that only free things cannot fail.
bool ShouldFail(std::string_view name) {
  const std::lock_guard lock(state.mutex);
  const int64_t call = ++state.calls[std::string(name)];
  if (state.settings.on_call) state.settings.on_call(std::string(name), call);
  if (name.starts_with("Release") || name == "EnqueueUnmapMemObject") return false;
  const Settings& settings = state.settings;
  const bool fails = (name == settings.failing_function && call == settings.failing_call) ||
                     (settings.lose_device && state.failures > 0);
  if (fails) ++state.failures;
  return fails;
}

cl_int FailureOf(std::string_view name) {
  if (name == "BuildProgram") return CL_BUILD_PROGRAM_FAILURE;
  return name == "CreateBuffer" ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_OUT_OF_RESOURCES;
}

// For the functions that return an object or an address, and a status through the last argument.
template <typename Result, typename... Arguments>
Result Intercept(std::string_view name, Result (*function)(Arguments...), Arguments... arguments) {
  if (ShouldFail(name)) {
    *std::get<sizeof...(Arguments) - 1>(std::tie(arguments...)) = FailureOf(name);
    return nullptr;
  }
  Result result = function(arguments...);
  if (result != nullptr && name.starts_with("Create")) Count(result, 1);
  return result;
}

template <typename First, typename... Rest>
cl_int InterceptStatus(std::string_view name, cl_int (*function)(First, Rest...), First first,
                       Rest... rest) {
  if (ShouldFail(name)) {
    // A lost device has stopped using the host's memory.
    if (name == "Finish" && state.settings.lose_device) function(first, rest...);
    return FailureOf(name);
  }
  if constexpr (std::is_pointer_v<First> && !std::is_same_v<First, cl_device_id>) {
    if (name.starts_with("Retain")) Count(first, 1);
    if (name.starts_with("Release")) Count(first, -1);
  }
  return function(first, rest...);
}

template <auto kMember>
struct Hook;
template <typename Result, typename... Arguments, Result (*FunctionTable::*kMember)(Arguments...)>
struct Hook<kMember> {
  static inline const char* name = nullptr;

  static Result Call(Arguments... arguments) {
    if constexpr (std::is_pointer_v<Result>) {
      return Intercept(name, played.*kMember, arguments...);
    } else {
      return InterceptStatus(name, played.*kMember, arguments...);
    }
  }
};

void ReadEnvironment(Settings& settings) {
  const auto read = [](const std::string& name) {
    return std::getenv(("ONNXCL_SHIM_" + name).c_str());
  };
  settings.small_gpu |= read("SMALL_GPU") != nullptr;
  settings.inexact_division |= read("INEXACT_DIVISION") != nullptr;
  settings.integer_dot_product |= read("INTEGER_DOT_PRODUCT") != nullptr;
  settings.embedded |= read("EMBEDDED") != nullptr;
  if (const char* bytes = read("PARAMETER_BYTES")) settings.parameter_bytes = std::stoll(bytes);
  if (const char* bytes = read("MAX_ALLOCATION_BYTES"))
    settings.max_allocation_bytes = std::stoll(bytes);
  if (const char* name = read("PLATFORM")) settings.platform = name;
  if (const char* text = read("CORRUPT")) settings.corrupt = text;
  if (const char* damage = read("DAMAGE")) settings.damage = damage;
}

std::map<std::string, void*> MakeHooks() {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  std::map<std::string, void*> hooks;
  if (library == nullptr) return hooks;
#define ONNXCL_HOOK(function)                                                                \
  real.function = reinterpret_cast<decltype(real.function)>(dlsym(library, "cl" #function)); \
  Hook<& FunctionTable::function>::name = #function;                                         \
  hooks["cl" #function] = reinterpret_cast<void*>(Hook<&FunctionTable::function>::Call);
  ONNXCL_OPENCL_FUNCTIONS(ONNXCL_HOOK)
#undef ONNXCL_HOOK
  played = real;
  played.BuildProgram = BuildProgram;
  played.CreateKernel = CreateKernel;
  played.SetKernelArg = SetKernelArg;
  played.CreateBuffer = CreateBuffer;
  played.CreateImage = CreateImage;
  played.CreateProgramWithSource = CreateProgramWithSource;
  played.EnqueueMarkerWithWaitList = EnqueueMarkerWithWaitList;
  played.EnqueueNDRangeKernel = EnqueueNDRangeKernel;
  played.GetDeviceInfo = GetDeviceInfo;
  played.GetPlatformInfo = GetPlatformInfo;
  played.GetKernelWorkGroupInfo = GetKernelWorkGroupInfo;
  PlayExtensions(state, played, hooks);
  ReadEnvironment(state.settings);
  return hooks;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// The Pixel's way in, which needs no definition of each function by name.
[[gnu::visibility("default")]] void* loadOpenCLPointer(const char* name) {
  static const std::map<std::string, void*> hooks = MakeHooks();
  return hooks.contains(name) ? hooks.at(name) : nullptr;
}

[[gnu::visibility("default")]] State* onnxcl_shim_state() { return &state; }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace onnxcl::shim
