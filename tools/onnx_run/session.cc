#include "tools/onnx_run/session.h"

#include "runtime/api/open_device.h"
#include "tools/onnx_run/console.h"
#include "tools/tensor_files/files.h"

namespace onnxcl::cli {

std::shared_ptr<ocl::Device> OpenDevice(const Arguments& arguments) {
  ocl::DeviceOptions options;
  options.selector = arguments.device;
  if (!arguments.no_cache) options.cache_dir = arguments.cache_dir.value_or(ocl::DefaultCacheDir());
  options.log = Log;
  options.slice_ms = arguments.slice_ms;
  options.priority = ParsePriority(arguments.priority);
  options.recorded_queues = arguments.recorded_queues;
  std::shared_ptr<ocl::Device> device =
      OpenDeviceOrReference(options, arguments.fallback == kReferenceDevice);
  if (device != nullptr && arguments.device.empty() &&
      device->info().type != ocl::DeviceType::kGpu) {
    Note("no GPU was found, so this runs on the CPU device ", device->info().name);
  }
  return device;
}

std::string DeviceName(const ocl::Device* device) {
  return device != nullptr ? device->info().name : "reference";
}

std::string ModelPath(const std::string& path) {
  std::string file = files::IsFolder(path) ? files::Join(path, "model.onnx") : path;
  if (files::Exists(file)) return file;
  const bool bare_word = file.find_first_of("./") == std::string::npos;
  Fail(ErrorKind::kInvalidInput, "cannot read the model '", file, "': no such file",
       bare_word ? " or command; see 'onnx-run --help'" : "");
}

Session::Session(const Arguments& arguments)
    : source_{.path = ModelPath(arguments.model)}, options_(arguments.model_options) {
  source_.overrides.last_position_outputs = arguments.last_position;
  const Stopwatch opening;
  std::shared_ptr<ocl::Device> device = OpenDevice(arguments);
  open_ms_ = opening.Milliseconds();
  Load(std::move(device));
}

Session::Session(ModelSource source, std::shared_ptr<ocl::Device> device, ModelOptions options)
    : source_(std::move(source)), options_(std::move(options)) {
  Load(std::move(device));
}

void Session::Load(std::shared_ptr<ocl::Device> device) {
  const Stopwatch loading;
  model_ = Concerning(path(), [&] { return Model::Load(source_, device, options_); });
  context_ = std::make_unique<RunContext>(model_);
  load_ms_ = loading.Milliseconds();
}

Session Session::With(const ModelOptions& options) const { return {source_, device(), options}; }

void Session::Replace(std::string model_bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(model_bytes));
  source_.bytes = {reinterpret_cast<const std::byte*>(owner->data()), owner->size(), owner};
  Load(device());
}

std::vector<Datum> Session::Run(const Inputs& inputs, const RunOptions& options) {
  try {
    return Concerning(path(), [&] { return context_->Run(inputs.values, options); });
  } catch (const Error& error) {
    const bool inputs_may_be_at_fault =
        error.kind() == ErrorKind::kInvalidInput || error.kind() == ErrorKind::kInvalidModel;
    if (inputs.advice.empty() || !inputs_may_be_at_fault) throw;
    Fail(error.kind(), error.what(), "\n", inputs.advice);
  }
}

}  // namespace onnxcl::cli
