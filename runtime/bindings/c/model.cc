#include "runtime/bindings/c/caller_memory.h"
#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

Bytes ReadExternal(onnxcl_external_fn read, void* user_data, const std::string& location) {
  onnxcl_external_data result = {.fd = -1, .size = -1};
  const onnxcl_status status = read(user_data, location.c_str(), &result);
  PendingRelease release(result.release, result.release_data);
  ONNXCL_REQUIRE(status == ONNXCL_OK, "the application did not supply the weights file '", location,
                 "'");
  if (result.data == nullptr && result.fd >= 0) {
    return MapRange(result.fd, result.offset, result.size);
  }
  CheckArgument(result.size >= 0, "the callback gave no contents for '", location, "'");
  return AdoptMemory(result.data, result.size, release);
}

onnxcl_model* Load(ModelSource source, const onnxcl_options* given) {
  const onnxcl_options options = given != nullptr ? *given : onnxcl_options();
  ONNXCL_REQUIRE(!source.path.empty() || source.bytes.size > 0, "the model is empty");
  if (options.read_external != nullptr) {
    source.read_external = [read = options.read_external,
                            user_data = options.external_user_data](const std::string& location) {
      return ReadExternal(read, user_data, location);
    };
  }
  return new onnxcl_model(Model::Load(source, OpenDevice(options), options.model_options));
}

}  // namespace

ValueInfoList::ValueInfoList(const std::vector<ValueInfo>& values)
    : shapes_(values.size()), dim_names_(values.size()) {
  for (size_t i = 0; i < values.size(); ++i) {
    const ValueInfo& value = values[i];
    if (value.shape) {
      for (const DeclaredDim& dim : *value.shape) {
        shapes_[i].push_back(dim.size);
        dim_names_[i].push_back(dim.name.c_str());
      }
    }
    infos_.push_back({.name = value.name.c_str(),
                      .dtype = static_cast<onnxcl_dtype>(value.dtype),
                      .rank = value.shape ? static_cast<int32_t>(value.shape->size()) : -1,
                      .shape = shapes_[i].data(),
                      .dim_names = dim_names_[i].data(),
                      .is_sequence = value.is_sequence ? 1 : 0,
                      .is_optional = value.is_optional ? 1 : 0});
  }
}

}  // namespace onnxcl::c_api

using onnxcl::c_api::AdoptMemory;
using onnxcl::c_api::Create;
using onnxcl::c_api::Load;
using onnxcl::c_api::MapRange;
using onnxcl::c_api::NotNull;
using onnxcl::c_api::PendingRelease;

onnxcl_model::onnxcl_model(std::shared_ptr<onnxcl::Model> loaded)
    : model(std::move(loaded)),
      device(model->device()),
      inputs(model->info().inputs),
      outputs(model->info().outputs) {}

onnxcl_status onnxcl_model_load_file(const char* path, const onnxcl_options* options,
                                     onnxcl_model** model) {
  return Create(model, [&] { return Load({.path = NotNull(path, "path")}, options); });
}

onnxcl_status onnxcl_model_load_memory(const void* data, size_t size, onnxcl_release_fn release,
                                       void* release_data, const onnxcl_options* options,
                                       onnxcl_model** model) {
  PendingRelease pending(release, release_data);
  return Create(model, [&] { return Load({.bytes = AdoptMemory(data, size, pending)}, options); });
}

onnxcl_status onnxcl_model_load_fd(int32_t fd, int64_t offset, int64_t size,
                                   const onnxcl_options* options, onnxcl_model** model) {
  return Create(model, [&] { return Load({.bytes = MapRange(fd, offset, size)}, options); });
}

void onnxcl_model_release(onnxcl_model* model) { delete model; }

const onnxcl_device* onnxcl_model_device(const onnxcl_model* model) {
  return model != nullptr ? &model->device : nullptr;
}

size_t onnxcl_model_input_count(const onnxcl_model* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t onnxcl_model_output_count(const onnxcl_model* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const onnxcl_value_info* onnxcl_model_input(const onnxcl_model* model, size_t index) {
  return model != nullptr ? model->inputs.Get(index) : nullptr;
}

const onnxcl_value_info* onnxcl_model_output(const onnxcl_model* model, size_t index) {
  return model != nullptr ? model->outputs.Get(index) : nullptr;
}
