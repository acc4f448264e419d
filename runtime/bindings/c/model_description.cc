// What a loaded model tells about itself.

#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {

ValueInfoList::ValueInfoList(std::vector<ValueInfo> values)
    : values_(std::move(values)), shapes_(values_.size()), dim_names_(values_.size()) {
  for (size_t i = 0; i < values_.size(); ++i) {
    const ValueInfo& value = values_[i];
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

onnxcl_model::onnxcl_model(std::shared_ptr<onnxcl::Model> loaded)
    : model(std::move(loaded)),
      device(model->device()),
      inputs(model->info().inputs),
      outputs(model->info().outputs),
      overridable(model->info().overridable) {
  const onnxcl::ModelMetadata& own = model->info().metadata;
  for (const auto& [key, value] : own.properties) {
    properties.push_back({key.c_str(), value.c_str(), value.size()});
  }
  metadata = {.producer_name = own.producer_name.c_str(),
              .producer_version = own.producer_version.c_str(),
              .domain = own.domain.c_str(),
              .description = own.description.c_str(),
              .graph_name = own.graph_name.c_str(),
              .graph_description = own.graph_description.c_str(),
              .version = own.version,
              .property_count = properties.size()};
}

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

onnxcl_status onnxcl_model_infer_output(const onnxcl_model* model, size_t index,
                                        const onnxcl_value_info** info) {
  using onnxcl::c_api::NotNull;
  return onnxcl::c_api::Create(info, [&] {
    onnxcl::c_api::CheckArgument(index < NotNull(model, "model")->outputs.size(),
                                 "the model has no output ", index);
    const std::lock_guard lock(model->inference_mutex);
    if (!model->inferred_outputs) model->inferred_outputs.emplace(model->model->InferOutputs());
    return model->inferred_outputs->Get(index);
  });
}

onnxcl_status onnxcl_model_output_keys(const onnxcl_model* model, size_t index,
                                       onnxcl_value** keys) {
  return onnxcl::c_api::Create(keys, [&] {
    const auto& outputs = onnxcl::c_api::NotNull(model, "model")->model->info().outputs;
    onnxcl::c_api::CheckArgument(index < outputs.size(), "the model has no output ", index);
    const std::optional<onnxcl::Tensor>& own = outputs[index].map_keys;
    return new onnxcl_value{.datum = own ? onnxcl::Datum(*own) : onnxcl::Datum()};
  });
}

size_t onnxcl_model_overridable_count(const onnxcl_model* model) {
  return model != nullptr ? model->overridable.size() : 0;
}

const onnxcl_value_info* onnxcl_model_overridable(const onnxcl_model* model, size_t index) {
  return model != nullptr ? model->overridable.Get(index) : nullptr;
}

const onnxcl_metadata* onnxcl_model_metadata(const onnxcl_model* model) {
  return model != nullptr ? &model->metadata : nullptr;
}

const onnxcl_property* onnxcl_model_property(const onnxcl_model* model, size_t index) {
  return model != nullptr && index < model->properties.size() ? &model->properties[index] : nullptr;
}
