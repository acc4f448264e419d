#include "tools/onnx_run/compare/reference.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/onnx_data.h"
#include "runtime/base/error.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {
namespace {

Json Names(const std::vector<ValueInfo>& values) {
  Json names = Json::array();
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

Answer ParseAnswer(const Json& json) {
  if (json.contains("failure")) {
    Note("a layer's nodes cannot be examined: ", json.value("failure", ""));
    return {};
  }
  Answer answer = {.examined = true, .rounding = json.at("rounding").get<double>()};
  const Json& branch = json.at("branch");
  if (branch.is_null()) return answer;
  answer.branch = Branch{{branch.value("name", ""), branch.value("op", "")},
                         branch.value("tensor", ""),
                         branch.at("elements").get<int64_t>()};
  branch.at("unexplained").get_to(answer.unexplained_by_branch);
  return answer;
}

}  // namespace

Reference::Reference(Python& python, std::string path, const Session& session,
                     const std::vector<Inputs>& sets, bool optimize)
    : python_(python),
      model_(session.info()),
      our_path_(session.path()),
      path_(std::move(path)),
      optimize_(optimize) {
  Log(LogLevel::kProgress, "running onnxruntime");
  files::OutputFiles written;
  Json folders = Json::array();
  for (size_t set = 0; set < sets.size(); ++set) {
    AddDataSet(SetFolder(set), "input", model_.inputs, sets[set].values, written);
    written.Add(files::Join(SetFolder(set), "present"), "");  // A model may have no inputs.
    folders.push_back(SetFolder(set));
  }
  written.Commit();
  const Json reply = Ask(
      "outputs", {{"sets", folders}, {"outputs", Names(model_.outputs)}, {"our_model", our_path_}});
  reply.at("version").get_to(version_);
  reply.at("narrow").get_to(is_narrow_);
  reply.at("quantized").get_to(is_quantized_);
  reply.at("steps").get_to(output_steps_);
  reply.at("shortcuts").get_to(edits_.shortcuts);
  reply.at("fixed_draws").get_to(edits_.fixed_draws);
  reply.at("free_draws").get_to(edits_.free_draws);
  if (edits_.shortcuts == 0) return;
  const std::vector<Datum> exact = Outputs(0);
  const std::vector<Datum> quick = ReadDataSet(SetFolder(0), "shortcut", model_.outputs);
  for (size_t i = 0; i < exact.size(); ++i) {
    edits_.shortcut_rel_l2 = std::max(edits_.shortcut_rel_l2, Measure(quick[i], exact[i]).rel_l2);
  }
}

std::string Reference::OurModel() const {
  return files::ReadFile(edits_.fixed_draws > 0 ? python_.File("fixed_draws.onnx") : our_path_);
}

std::vector<Datum> Reference::Outputs(size_t set) const {
  return ReadDataSet(SetFolder(set), "output", model_.outputs);
}

std::vector<Datum> Reference::MovedOutputs(size_t set) const {
  return ReadDataSet(SetFolder(set), "moved", model_.outputs);
}

std::vector<LayerFacts> Reference::ComputeLayers(size_t set,
                                                 const std::vector<std::string>& names) {
  layer_set_ = set;
  layer_names_ = names;
  layer_numbers_.clear();
  for (size_t i = 0; i < names.size(); ++i) layer_numbers_[names[i]] = i;
  std::vector<LayerFacts> facts;
  const Json reply = Ask("layers", Json::object());
  for (const Json& layer : reply.at("layers")) {
    facts.push_back({layer.at("step").get<std::optional<double>>(),
                     layer.at("nodes").get<std::vector<std::string>>(),
                     layer.at("sources").get<std::vector<std::string>>()});
  }
  return facts;
}

bool Reference::HasLayer(const std::string& name) const {
  return layer_numbers_.contains(name) && files::Exists(LayerFile("layer", name));
}

Tensor Reference::Layer(const std::string& name) const {
  return ReadProto(LayerFile("layer", name), {}).tensor;
}

void Reference::KeepOurs(const std::string& name, const Tensor& tensor) {
  files::WriteFile(LayerFile("ours", name), frontend::SerializeDatum(tensor, {}));
}

Tensor Reference::Ours(const std::string& name) const {
  return ReadProto(LayerFile("ours", name), {}).tensor;
}

std::vector<Answer> Reference::Examine(const std::vector<Question>& questions,
                                       Precision precision) {
  Log(LogLevel::kProgress, "examining what rounding explains");
  Json list = Json::array();
  for (const Question& question : questions) {
    list.push_back(Json::object({{"tensor", question.tensor},
                                 {"ours", LayerFile("ours", question.tensor)},
                                 {"errors", question.input_errors}}));
  }
  const Json reply = Ask("examine", {{"questions", list}, {"precision", Name(precision)}});
  std::vector<Answer> answers;
  for (const Json& answer : reply.at("answers")) answers.push_back(ParseAnswer(answer));
  return answers;
}

Tensor Reference::Evaluate(const std::string& tensor_name) {
  const Json reply = Ask("arbitrate", {{"tensor", tensor_name}});
  if (reply.contains("failure")) Fail(ErrorKind::kUnsupported, reply.value("failure", ""));
  return ReadProto(python_.File("evaluated.pb"), {}).tensor;
}

std::vector<std::string> Reference::OurExternalFiles() {
  const Json reply = Ask("external_files", {{"model", our_path_}});
  return reply.at("locations").get<std::vector<std::string>>();
}

Json Reference::Ask(const char* task, const Json& details) {
  Json request = Json::object({{"task", task},
                               {"model", path_},
                               {"marker", kFixedDrawsMarker},
                               {"set", SetFolder(layer_set_)},
                               {"optimize", optimize_},
                               {"inputs", Names(model_.inputs)},
                               {"layers", layer_names_}});
  request.update(details);
  python_.Run("reference.py", request);
  Json reply = ParseJson(files::ReadFile(python_.File("reply.json")));
  if (!reply.contains("error")) return reply;
  Fail(ErrorKind::kInvalidModel, path_, ": onnxruntime cannot run it: ", reply.value("error", ""));
}

std::string Reference::SetFolder(size_t set) const {
  return python_.File(absl::StrCat("set_", set));
}

std::string Reference::LayerFile(const char* stem, const std::string& name) const {
  return python_.File(absl::StrCat(stem, "_", layer_numbers_.at(name), ".pb"));
}

}  // namespace onnxcl::cli
