#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "runtime/base/error.h"
#include "runtime/cl/device.h"
#include "tests/driver/fakes/shim.h"

namespace onnxcl {

inline std::string FakeDriver(const std::string& name) {
  return ONNXCL_FAKE_DRIVERS "/lib" + name + ".so";
}

// Whether `action` throws an Error of this kind whose message has `text` in it.
template <typename Action>
testing::AssertionResult Fails(ErrorKind kind, const std::string& text, Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string(error.what()).find(text) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "error of kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "no error";
}

// Runs on the CPU device through the shim, and fails a test that leaks an OpenCL object.
class ShimTest : public testing::Test {
 protected:
  static shim::State& Shim() {
    static shim::State* const state = [] {
      setenv("ONNXCL_OPENCL_LIBRARY", FakeDriver("shim").c_str(), /*overwrite=*/1);
      void* library = dlopen(FakeDriver("shim").c_str(), RTLD_NOW | RTLD_LOCAL);
      return reinterpret_cast<shim::GetState>(dlsym(library, "onnxcl_shim_state"))();
    }();
    return *state;
  }

  // Also restarts the counts.
  static void Play(const shim::Settings& settings) {
    Shim().settings = settings;
    Shim().calls.clear();
    Shim().failures = 0;
    Shim().peak_buffer_bytes = 0;
  }

  static int64_t Calls(const std::string& function) { return Shim().calls[function]; }

  static std::shared_ptr<ocl::Device> Open(ocl::DeviceOptions options = {}) {
    options.selector = "portable computing language";
    return ocl::Device::Open(options);
  }

  void SetUp() override {
    Play({});
    folder_ = testing::TempDir() + "onnxcl-XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }

  void TearDown() override {
    EXPECT_EQ(Shim().references.size(), 0) << "leaked OpenCL objects";
    EXPECT_EQ(Shim().bad_releases, 0);
    Shim().references.clear();
    std::filesystem::remove_all(folder_);
  }

  const std::string& folder() const { return folder_; }

 private:
  std::string folder_;
};

}  // namespace onnxcl
