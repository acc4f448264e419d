#include "tools/onnx_run/compare/reference.h"

#include "runtime/base/error.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {
namespace {

Json Names(const std::vector<ValueInfo>& values) {
  Json names = Json::Array();
  for (const ValueInfo& value : values) names.Append(value.name);
  return names;
}

}  // namespace

Reference::Reference(Python& python, std::string path, const ModelInfo& model,
                     const std::vector<Inputs>& sets, bool optimize)
    : python_(python), model_(model), path_(std::move(path)), optimize_(optimize) {
  Log(LogLevel::kProgress, "running onnxruntime");
  files::OutputFiles written;
  Json folders = Json::Array();
  for (size_t set = 0; set < sets.size(); ++set) {
    AddDataSet(SetFolder(set), "input", model.inputs, sets[set].values, written);
    written.Add(files::Join(SetFolder(set), "present"), "");  // A model may have no inputs.
    folders.Append(SetFolder(set));
  }
  written.Commit();
  const Json reply = Ask("outputs", {{"sets", folders}, {"outputs", Names(model.outputs)}});
  version_ = reply["version"].Text();
  is_narrow_ = reply["narrow"].Number() == 1;
  for (const Json& step : reply["steps"].Items()) output_steps_.push_back(step.Number());
}

std::vector<Datum> Reference::Outputs(size_t set) const {
  return ReadDataSet(SetFolder(set), "output", model_.outputs);
}

std::vector<Datum> Reference::MovedOutputs(size_t set) const {
  return ReadDataSet(SetFolder(set), "moved", model_.outputs);
}

std::vector<LayerFacts> Reference::ComputeLayers(size_t set,
                                                 const std::vector<std::string>& names) {
  layer_names_ = names;
  std::vector<LayerFacts> facts;
  for (const Json& layer : Ask("layers", {{"set", SetFolder(set)}})["layers"].Items()) {
    facts.push_back({layer["step"].Number(), layer["nodes"].Texts()});
  }
  return facts;
}

std::optional<Tensor> Reference::Layer(size_t index) const {
  const std::string path = python_.File(absl::StrCat("layer_", index, ".pb"));
  if (!files::Exists(path)) return std::nullopt;
  return ReadProto(path, {}).tensor;
}

Tensor Reference::Evaluate(size_t set, const std::string& tensor_name) {
  const Json reply = Ask("arbitrate", {{"set", SetFolder(set)}, {"tensor", tensor_name}});
  if (!reply["failure"].IsNull()) Fail(ErrorKind::kUnsupported, reply["failure"].Text());
  return ReadProto(python_.File("evaluated.pb"), {}).tensor;
}

std::vector<std::string> Reference::ExternalFiles(const std::string& path) {
  return Ask("external_files", {{"model", path}})["locations"].Texts();
}

Json Reference::Ask(const char* task, Json::Members details) {
  Json request = Json::Object({{"task", task},
                               {"model", path_},
                               {"optimize", optimize_},
                               {"inputs", Names(model_.inputs)},
                               {"layers", layer_names_}});
  request.Merge(Json::Object(details));
  python_.Run(kReferenceScript, request);
  Json reply = Json::Parse(files::ReadFile(python_.File("reply.json")));
  if (reply["error"].IsNull()) return reply;
  Fail(ErrorKind::kInvalidModel, path_, ": onnxruntime cannot run it: ", reply["error"].Text());
}

std::string Reference::SetFolder(size_t set) const {
  return python_.File(absl::StrCat("set_", set));
}

}  // namespace onnxcl::cli
