#include "runtime/cl/device.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "runtime/base/error.h"
#include "runtime/cl/buffer.h"
#include "runtime/cl/discovery.h"
#include "runtime/cl/extensions.h"
#include "runtime/cl/program_cache.h"
#include "runtime/cl/signals.h"

namespace onnxcl::ocl {
namespace {

bool Matches(const DeviceInfo& device, const std::string& selector, size_t device_count) {
  if (selector.empty()) return true;
  if (selector == "gpu") return device.type == DeviceType::kGpu;
  if (selector == "cpu") return device.type == DeviceType::kCpu;
  // A large number, such as 4090, is part of a name.
  constexpr size_t kIndicesAtLeast = 16;
  size_t index = 0;
  if (absl::SimpleAtoi(selector, &index) && index < std::max(device_count, kIndicesAtLeast)) {
    return device.index == index;
  }
  return absl::StrContains(absl::AsciiStrToLower(device.name + "\n" + device.platform), selector);
}

// Of those that can run the kernels: GPUs first, discrete before integrated, then by a rough
// measure of speed.
auto Merit(const DeviceInfo& device) {
  const bool gpu = device.type == DeviceType::kGpu;
  return std::tuple(device.long_integers, gpu, gpu && !device.unified_memory,
                    device.type == DeviceType::kCpu,
                    int64_t{device.compute_units} * device.clock_mhz);
}

std::vector<DeviceInfo> InfosOf(const std::vector<FoundDevice>& found) {
  std::vector<DeviceInfo> infos;
  infos.reserve(found.size());
  for (const FoundDevice& device : found) infos.push_back(device.info);
  return infos;
}

Owned<cl_context> CreateContext(const FoundDevice& device, Priority priority) {
  std::array<cl_context_properties, 5> properties = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(device.platform)};
  if (priority != Priority::kNormal && device.info.HasExtension(extension::kContextPriorities)) {
    properties[2] = extension::kContextPriority;
    properties[3] = priority == Priority::kLow ? extension::kContextLow : extension::kContextHigh;
  }
  return Create("clCreateContext", Driver().CreateContext, properties.data(), 1, &device.id,
                nullptr, nullptr);
}

}  // namespace

bool DeviceInfo::HasExtension(std::string_view extension) const {
  const std::vector<std::string> names = absl::StrSplit(extensions, ' ', absl::SkipEmpty());
  return std::ranges::find(names, extension) != names.end();
}

std::vector<DeviceInfo> ListDevices() {
  const KeptSignalHandlers handlers;
  return InfosOf(FindDevices());
}

const DeviceInfo& SelectDevice(const std::vector<DeviceInfo>& devices,
                               const std::string& selector) {
  const std::string wanted = absl::AsciiStrToLower(selector);
  const DeviceInfo* best = nullptr;
  std::string listing;
  for (const DeviceInfo& device : devices) {
    absl::StrAppend(&listing, "\n  ", device.index, ": ", device.name, " (", device.platform, ")");
    if (!Matches(device, wanted, devices.size())) continue;
    if (best == nullptr || Merit(device) > Merit(*best)) best = &device;
  }
  if (best == nullptr) {
    Fail(ErrorKind::kNoDevice, "no OpenCL device matches '", selector, "'. Found:", listing);
  }
  return *best;
}

std::string DefaultCacheDir() {
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  if (cache_home != nullptr && *cache_home != '\0') return absl::StrCat(cache_home, "/onnxcl");
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? absl::StrCat(home, "/.cache/onnxcl") : "";
}

struct Device::State {
  DeviceOptions options;
  FoundDevice device;
  Pacing pacing;
  Owned<cl_context> context;
  std::shared_ptr<BufferPool> buffers;
  std::unique_ptr<ProgramCache> programs;
};

std::shared_ptr<Device> Device::Open(const DeviceOptions& options) {
  const KeptSignalHandlers handlers;
  auto state = std::make_unique<State>();
  state->options = options;
  if (options.context != nullptr) {
    auto* context = static_cast<cl_context>(options.context);
    state->device = FindDeviceInContext(context, static_cast<cl_device_id>(options.device_id));
    Check(Driver().RetainContext(context), "clRetainContext");
    state->context.reset(context);
  } else {
    if (options.device_id != nullptr) {
      Fail(ErrorKind::kInvalidInput, "an OpenCL device was given without its context");
    }
    const std::vector<FoundDevice> found = FindDevices();
    state->device = found[SelectDevice(InfosOf(found), options.selector).index];
    state->context = CreateContext(state->device, options.priority);
  }
  if (!state->device.info.long_integers) {
    Fail(ErrorKind::kNoDevice, state->device.info.name,
         " has OpenCL's embedded profile without 64-bit integers (cles_khr_int64), which every "
         "kernel needs");
  }
  state->pacing = options.usual_pacing(state->device.info);
  state->pacing.slice_ms = options.slice_ms.value_or(state->pacing.slice_ms);
  state->pacing.records = options.recorded_queues.value_or(state->pacing.records);
  state->buffers = std::make_shared<BufferPool>(state->context.get(), state->device.info);
  std::shared_ptr<Device> device(new Device(std::move(state)));
  device->state_->programs = std::make_unique<ProgramCache>(*device);
  return device;
}

Device::Device(std::unique_ptr<State> state) : state_(std::move(state)) {}
// A build in the background still asks this object for its state.
Device::~Device() { state_->programs.reset(); }

const DeviceInfo& Device::info() const { return state_->device.info; }
const DeviceOptions& Device::options() const { return state_->options; }
const Pacing& Device::pacing() const { return state_->pacing; }
ProgramCache& Device::programs() const { return *state_->programs; }
BufferPool& Device::buffers() const { return *state_->buffers; }
void* Device::context_handle() const { return state_->context.get(); }
void* Device::device_handle() const { return state_->device.id; }

DeviceStatistics Device::statistics() const {
  return {.programs_built = programs().built(),
          .programs_from_cache = programs().loaded(),
          .allocations = buffers().allocations(),
          .bytes_allocated = buffers().bytes_allocated()};
}

void Device::Log(LogLevel level, const std::string& message) const {
  if (state_->options.log) state_->options.log(level, message);
}

}  // namespace onnxcl::ocl
