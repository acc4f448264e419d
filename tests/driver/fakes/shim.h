#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>

// The shim is a driver that passes every call on to the system's own, and can count calls, fail
// them, and play other devices and compilers. Name it in ONNXCL_OPENCL_LIBRARY.
namespace onnxcl::shim {

// The environment sets those up to `damage` too, as in ONNXCL_SHIM_SMALL_GPU=1.
struct Settings {
  // Work-groups of 64, 16 KB of local memory, no images, no doubles, and memory apart from the
  // host's.
  bool small_gpu = false;
  // Division and square roots are up to 2 ulp off.
  bool inexact_division = false;
  // Has cl_khr_integer_dot_product, whose functions need OpenCL C 2.0.
  bool integer_dot_product = false;
  // If not empty, the platform's name.
  std::string platform;
  // The embedded profile, without 64-bit integers.
  bool embedded = false;
  // A kernel's arguments may take this much, and one for each 8 bytes. Zero is the device's limit.
  int64_t parameter_bytes = 0;
  // Programs whose source has this text get `damage`. Keep them out of a cache that others use.
  //   values          hooks store 1 too much     groups   every other work-group does nothing
  //   syntax          they do not build          crash    a kernel of that name aborts the process
  //   compiler_crash  building them aborts it
  // These need no such text:
  //   offsets         launches ignore their global offset
  //   extensions      recordings do, and imports move the planes
  std::string corrupt;
  std::string damage = "values";

  // If set, the device's extensions, of which shim_extensions.h plays the phones'.
  std::string extensions;

  // Zero leaves these as the device has them.
  int64_t max_allocation_bytes = 0;
  int64_t kernel_work_group_size = 0;
  std::string driver_version;

  // This function's call number `failing_call`, counting from 1, fails.
  std::string failing_function;
  int64_t failing_call = 0;
  // Every later call fails too.
  bool lose_device = false;
  // Hears of each call, with its number among those of its function.
  std::function<void(const std::string&, int64_t)> on_call;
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
  std::map<void*, std::string> kernel_names;
  // By kernel and index.
  std::map<void*, std::map<int, int64_t>> argument_bytes;
};

// Exported as onnxcl_shim_state.
using GetState = State* (*)();

}  // namespace onnxcl::shim
