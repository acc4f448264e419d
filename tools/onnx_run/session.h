#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "runtime/api/model.h"
#include "runtime/base/error.h"
#include "tools/onnx_run/arguments.h"
#include "tools/onnx_run/inputs.h"

namespace onnxcl::cli {

class Stopwatch {
 public:
  double Milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Calls `action`, making any Error that it throws name `subject`.
template <typename Action>
auto Concerning(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(subject) != std::string_view::npos) throw;
    throw error.WithContext(subject);
  }
}

// Null for --device reference.
std::shared_ptr<ocl::Device> OpenDevice(const Arguments& arguments);
std::string DeviceName(const ocl::Device* device);
// The model file that `path` is, or holds.
std::string ModelPath(const std::string& path);

// The command line's model, loaded on its device.
class Session {
 public:
  explicit Session(const Arguments& arguments);

  // The same model, on the same device, with other options.
  Session With(const ModelOptions& options) const;
  // From now on runs these bytes, whose external weights are those of path().
  void Replace(std::string model_bytes);

  const std::string& path() const { return source_.path; }
  const ModelOptions& options() const { return options_; }
  const std::shared_ptr<Model>& model() const { return model_; }
  const ModelInfo& info() const { return model_->info(); }
  const std::shared_ptr<ocl::Device>& device() const { return model_->device(); }
  std::string device_name() const { return DeviceName(device().get()); }
  RunContext& context() { return *context_; }
  double open_ms() const { return open_ms_; }
  double load_ms() const { return load_ms_; }

  // As Context::Run, but a failure names the file, and the flags that replace generated inputs.
  std::vector<Datum> Run(const Inputs& inputs, const RunOptions& options = {});

 private:
  Session(ModelSource source, std::shared_ptr<ocl::Device> device, ModelOptions options);
  void Load(std::shared_ptr<ocl::Device> device);

  ModelSource source_;
  ModelOptions options_;
  std::shared_ptr<Model> model_;
  std::unique_ptr<RunContext> context_;
  double open_ms_ = 0;
  double load_ms_ = 0;
};

}  // namespace onnxcl::cli
