#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

// The shim is a driver that passes every call on to the system's own, and can count calls, fail
// them, and play a small GPU. Name it in ONNXCL_OPENCL_LIBRARY.
namespace onnxcl::shim {

struct Settings {
  // Work-groups of 64, 16 KB of local memory, no images, no doubles, and memory apart from the
  // host's. Also set by ONNXCL_SHIM_SMALL_GPU in the environment.
  bool small_gpu = false;
  // Zero leaves these as the device has them.
  int64_t max_allocation_bytes = 0;
  int64_t kernel_work_group_size = 0;
  std::string driver_version;

  // This function's call number `failing_call`, counting from 1, fails.
  std::string failing_function;
  int64_t failing_call = 0;
  // Every later call fails too.
  bool lose_device = false;
};

struct State {
  std::mutex mutex;
  Settings settings;
  // By function, without "cl".
  std::map<std::string, int64_t> calls;
  int64_t failures = 0;
  // The references that the caller holds to contexts, queues, buffers, programs, kernels and
  // events.
  std::map<void*, int> references;
  int64_t bad_releases = 0;
  std::map<void*, int64_t> buffer_bytes;
  int64_t peak_buffer_bytes = 0;
};

// Exported as onnxcl_shim_state.
using GetState = State* (*)();

}  // namespace onnxcl::shim
