#include "tools/onnx_run/compare/reference.h"

#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {
namespace {

Json Names(const std::vector<ValueInfo>& values) {
  Json names = Json::array();
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

}  // namespace

Reference::Reference(Python& python, std::string path, const ModelInfo& model,
                     const std::vector<Inputs>& sets, bool optimize)
    : python_(python), model_(model), path_(std::move(path)), optimize_(optimize) {
  Log(LogLevel::kProgress, "running onnxruntime");
  files::OutputFiles written;
  Json folders = Json::array();
  for (size_t set = 0; set < sets.size(); ++set) {
    AddDataSet(SetFolder(set), "input", model.inputs, sets[set].values, written);
    written.Add(files::Join(SetFolder(set), "present"), "");  // A model may have no inputs.
    folders.push_back(SetFolder(set));
  }
  written.Commit();
  const Json reply = Ask("outputs", {{"sets", folders}, {"outputs", Names(model.outputs)}});
  reply.at("version").get_to(version_);
  is_narrow_ = reply.at("narrow") == 1;
  reply.at("steps").get_to(output_steps_);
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
  const Json reply = Ask("layers", {{"set", SetFolder(set)}});
  for (const Json& layer : reply.at("layers")) {
    facts.push_back({layer.at("step").get<std::optional<double>>(),
                     layer.at("nodes").get<std::vector<std::string>>()});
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
  if (reply.contains("failure")) Fail(ErrorKind::kUnsupported, reply.value("failure", ""));
  return ReadProto(python_.File("evaluated.pb"), {}).tensor;
}

std::vector<std::string> Reference::ExternalFiles(const std::string& path) {
  return Ask("external_files", {{"model", path}}).at("locations").get<std::vector<std::string>>();
}

Json Reference::Ask(const char* task, const Json& details) {
  Json request = Json::object({{"task", task},
                               {"model", path_},
                               {"optimize", optimize_},
                               {"inputs", Names(model_.inputs)},
                               {"layers", layer_names_}});
  request.update(details);
  python_.Run(kReferenceScript, request);
  Json reply = ParseJson(files::ReadFile(python_.File("reply.json")));
  if (!reply.contains("error")) return reply;
  Fail(ErrorKind::kInvalidModel, path_, ": onnxruntime cannot run it: ", reply.value("error", ""));
}

std::string Reference::SetFolder(size_t set) const {
  return python_.File(absl::StrCat("set_", set));
}

}  // namespace onnxcl::cli
