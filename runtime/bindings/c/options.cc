#include <cmath>
#include <limits>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "runtime/api/open_device.h"
#include "runtime/base/precision.h"
#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

template <typename Integer>
void ParseCount(const std::string& text, Integer& result) {
  Integer count = 0;
  CheckArgument(absl::SimpleAtoi(text, &count) && count >= 0, "'", text,
                "' is not a whole number from 0 to ", std::numeric_limits<Integer>::max());
  result = count;
}

bool ParseFlag(const std::string& text) {
  bool flag = false;
  CheckArgument(absl::SimpleAtob(text, &flag), "'", text, "' is neither true nor false");
  return flag;
}

double ParseMilliseconds(const std::string& text) {
  double time = 0;
  CheckArgument(absl::SimpleAtod(text, &time) && time >= 0 && std::isfinite(time), "'", text,
                "' is not a number of milliseconds");
  return time;
}

void ParseDim(const std::string& text, std::map<std::string, int64_t>& sizes) {
  const size_t equals = text.rfind('=');
  CheckArgument(equals != std::string::npos && equals > 0, "'", text, "' is not NAME=SIZE");
  int64_t size = 0;
  ParseCount(text.substr(equals + 1), size);
  sizes[text.substr(0, equals)] = size;
}

void SetOption(onnxcl_options& options, const std::string& key, const std::string& value) {
  ocl::DeviceOptions& device = options.device_options;
  ModelOptions& model = options.model_options;
  if (key == "device") {
    device.selector = value;
  } else if (key == "fallback") {
    CheckArgument(value == kReferenceDevice || value == "none", "'", value,
                  "' is neither reference nor none");
    options.falls_back = value == kReferenceDevice;
  } else if (key == "slice_ms") {
    device.slice_ms = ParseMilliseconds(value);
  } else if (key == "priority") {
    device.priority = ParsePriority(value);
  } else if (key == "recorded_queues") {
    device.recorded_queues = ParseFlag(value);
  } else if (key == "cache_dir") {
    device.cache_dir = value;
  } else if (key == "max_cache_bytes") {
    ParseCount(value, device.max_cache_bytes);
  } else if (key == "precision") {
    model.precision = ParsePrecision(value);
    options.names_precision = true;
  } else if (key == "precision_file") {
    const Precision named = model.precision;
    ApplyPrecisionFile(value, model);
    if (options.names_precision) model.precision = named;
  } else if (key == "fp32_node") {
    model.fp32_nodes.push_back(value);
  } else if (key == "tuning_file") {
    model.tuning_file = value;
  } else if (key == "flush_interval") {
    ParseCount(value, model.flush_interval);
  } else if (key == "target") {
    model.target = value;
  } else if (key == "force_variant") {
    model.forced_variants.push_back(value);
  } else if (key == "disable_pass") {
    model.disabled_passes.push_back(value);
  } else if (key == "reuse_memory") {
    model.reuse_memory = ParseFlag(value);
  } else if (key == "external_data_dir") {
    options.external_folder = value;
  } else if (key == "feed_initializer") {
    options.overrides.fed_initializers.push_back(value);
  } else if (key == "last_position") {
    options.overrides.last_position_outputs.push_back(value);
  } else if (key == "top_k") {
    ParseCount(value, options.overrides.top_k);
  } else if (key == "fix_dim") {
    ParseDim(value, options.overrides.dims_by_name);
  } else if (key == "fix_denotation") {
    ParseDim(value, options.overrides.dims_by_denotation);
  } else if (key == "allow_newer_opsets") {
    model.limits.allow_newer_opsets = ParseFlag(value);
  } else if (key == "max_nesting") {
    ParseCount(value, model.limits.max_nesting);
  } else if (key == "max_rank") {
    ParseCount(value, model.limits.max_rank);
  } else if (key == "max_nodes") {
    ParseCount(value, model.limits.max_nodes);
  } else if (key == "max_tensor_bytes") {
    ParseCount(value, model.limits.max_tensor_bytes);
  } else if (key == "max_loop_iterations") {
    ParseCount(value, model.limits.max_loop_iterations);
  } else {
    Fail(ErrorKind::kInvalidInput, "there is no such option");
  }
}

int32_t ToLevel(LogLevel level) {
  if (level == LogLevel::kProgress) return ONNXCL_LOG_PROGRESS;
  return level == LogLevel::kInfo ? ONNXCL_LOG_INFO : ONNXCL_LOG_WARNING;
}

}  // namespace
}  // namespace onnxcl::c_api

using onnxcl::c_api::Create;
using onnxcl::c_api::Guard;
using onnxcl::c_api::NotNull;

onnxcl_status onnxcl_options_create(onnxcl_options** options) {
  return Create(options, [] { return new onnxcl_options; });
}

void onnxcl_options_release(onnxcl_options* options) { delete options; }

onnxcl_status onnxcl_options_set(onnxcl_options* options, const char* key, const char* value) {
  return Guard([&] {
    const std::string name = NotNull(key, "key");
    try {
      onnxcl::c_api::SetOption(*NotNull(options, "options"), name, NotNull(value, "value"));
    } catch (const onnxcl::Error& error) {
      throw error.WithContext("option '" + name + "'");
    }
  });
}

onnxcl_status onnxcl_options_set_log(onnxcl_options* options, onnxcl_log_fn log, void* user_data) {
  return Guard([&] {
    onnxcl::Logger& logger = NotNull(options, "options")->device_options.log;
    logger = nullptr;
    if (log == nullptr) return;
    logger = [log, user_data](onnxcl::LogLevel level, const std::string& message) {
      log(user_data, onnxcl::c_api::ToLevel(level), message.c_str());
    };
  });
}

onnxcl_status onnxcl_options_set_external_data(onnxcl_options* options, onnxcl_external_fn read,
                                               void* user_data) {
  return Guard([&] {
    NotNull(options, "options")->read_external = read;
    options->external_user_data = user_data;
  });
}

onnxcl_status onnxcl_options_set_initializer(onnxcl_options* options, const char* name,
                                             const onnxcl_value* tensor) {
  return Guard([&] {
    const onnxcl::Datum& datum = NotNull(tensor, "tensor")->datum;
    onnxcl::c_api::CheckArgument(
        datum.kind == onnxcl::Datum::Kind::kTensor && !datum.tensor.on_device(),
        "an initializer must be a tensor on the host");
    NotNull(options, "options")->overrides.initializers[NotNull(name, "name")] = datum.tensor;
  });
}

onnxcl_status onnxcl_options_set_cl_context(onnxcl_options* options, void* context,
                                            void* device_id) {
  return Guard([&] {
    NotNull(device_id, "device_id");
    NotNull(options, "options")->device_options.context = NotNull(context, "context");
    options->device_options.device_id = device_id;
  });
}

onnxcl_status onnxcl_options_set_device(onnxcl_options* options, const onnxcl_device* device) {
  return Guard([&] { NotNull(options, "options")->device = NotNull(device, "device")->device; });
}
