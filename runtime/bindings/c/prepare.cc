#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

PrepareOptions Translated(const Model& model, const onnxcl_prepare_options& given) {
  const ModelInfo& info = model.info();
  PrepareOptions options = {.tune_seconds = given.tune_seconds, .frames = given.frames != 0};
  CheckArgument(given.tune_seconds >= 0, "tune_seconds is not a number of seconds");
  for (size_t i = 0; i < given.dim_count; ++i) {
    options.dims.emplace_back(NotNull(NotNull(given.dims, "dims")[i], "a dimension"));
  }
  for (size_t i = 0; given.examples != nullptr && i < info.inputs.size(); ++i) {
    const onnxcl_value* example = given.examples[i];
    CheckArgument(example == nullptr || example->device == nullptr,
                  "an example must be on the host");
    options.examples.push_back(example != nullptr ? example->datum : Datum());
  }
  options.keep_on_device.resize(info.outputs.size());
  for (size_t i = 0; given.keep_on_device != nullptr && i < info.outputs.size(); ++i) {
    options.keep_on_device[i] = given.keep_on_device[i] != 0;
  }
  if (given.state != nullptr) {
    CheckArgument(given.state->state.model().get() == &model, "the state belongs to another model");
    for (const StatePair pair : given.state->state.pairs()) {
      options.keep_on_device[pair.output] = true;
    }
  }
  options.progress = [given](int64_t done, int64_t total) {
    ReportProgress(given.progress, given.progress_data, done, total);
  };
  return options;
}

void Prepare(onnxcl_context& context, const onnxcl_prepare_options& given) {
  const PrepareReport report = context.context.Prepare(Translated(*context.model, given));
  const ocl::DeviceStatistics device = StatisticsOf(context.model->device().get());
  context.prepared = {.graphs_compiled = report.graphs_compiled,
                      .sizes_tried = report.sizes_tried,
                      .sizes_refused = report.sizes_refused,
                      .is_exhaustive = report.is_exhaustive ? 1 : 0,
                      .depends_on_data = report.depends_on_data ? 1 : 0,
                      .programs_built = device.programs_built,
                      .programs_from_cache = device.programs_from_cache};
}

}  // namespace

void ReportProgress(onnxcl_progress_fn progress, void* user_data, int64_t done, int64_t total) {
  if (progress == nullptr || progress(user_data, done, total) == 0) return;
  Fail(ErrorKind::kCancelled, "the call was cancelled");
}

}  // namespace onnxcl::c_api

onnxcl_status onnxcl_context_prepare(onnxcl_context* context, const onnxcl_prepare_options* options,
                                     const onnxcl_prepare_report** report) {
  return onnxcl::c_api::Guard([&] {
    if (report != nullptr) *report = nullptr;
    onnxcl::c_api::Prepare(*onnxcl::c_api::NotNull(context, "context"),
                           onnxcl::c_api::ReadStruct(options, "onnxcl_prepare_options"));
    if (report != nullptr) *report = &context->prepared;
  });
}
