#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/base/tensor.h"
#include "runtime/cl/device_info.h"
#include "runtime/cl/pacing.h"

namespace onnxcl::ocl {

// Every device of every platform. Throws kNoDevice, listing what was tried, if there is none.
std::vector<DeviceInfo> ListDevices();
// `selector` is "" (the best GPU, else a CPU device), "gpu", "cpu", an index or part of a name.
const DeviceInfo& SelectDevice(const std::vector<DeviceInfo>& devices, const std::string& selector);
// $XDG_CACHE_HOME/onnxcl, or its equivalent under $HOME; empty if neither is set.
std::string DefaultCacheDir();

// Of the device's work, against that of other applications and of the screen.
enum class Priority { kLow, kNormal, kHigh };

struct DeviceOptions {
  std::string selector;
  // For program binaries and tuning results; empty keeps nothing on disk.
  std::string cache_dir;
  int64_t max_cache_bytes = int64_t{512} << 20;
  Logger log;
  // The application's own cl_context and cl_device_id, instead of `selector`.
  void* context = nullptr;
  void* device_id = nullptr;

  Priority priority = Priority::kNormal;
  // Gives the pacing for the device that is found. The two after it override its fields.
  Pacing (*usual_pacing)(const DeviceInfo&) = [](const DeviceInfo&) { return Pacing(); };
  std::optional<double> slice_ms;
  std::optional<bool> recorded_queues;
};

struct DeviceStatistics {
  int64_t programs_built = 0;  // From source.
  int64_t programs_from_cache = 0;
  int64_t allocations = 0;
  int64_t bytes_allocated = 0;  // Now, the pool's spare buffers included.
};

class Buffer;
class BufferPool;
class ProgramCache;

// An OpenCL context on one device, with its programs and buffers. Thread-safe.
class Device {
 public:
  static std::shared_ptr<Device> Open(const DeviceOptions& options);
  ~Device();

  const DeviceInfo& info() const;
  const DeviceOptions& options() const;
  // With slices, get_group_id in every program counts the global offset's groups too.
  const Pacing& pacing() const;
  DeviceStatistics statistics() const;
  void Log(LogLevel level, const std::string& message) const;

  ProgramCache& programs() const;
  BufferPool& buffers() const;
  // The cl_context and cl_device_id.
  void* context_handle() const;
  void* device_handle() const;

  struct State;

 private:
  explicit Device(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Retains the application's cl_mem, for Tensor::OnDevice. It must hold `bytes`.
std::shared_ptr<DeviceMemory> WrapBuffer(const Device& device, void* cl_mem_handle, int64_t bytes);
// The buffer's cl_mem.
void* BufferHandle(const DeviceMemory& buffer);

}  // namespace onnxcl::ocl
