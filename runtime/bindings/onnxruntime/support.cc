#include "runtime/bindings/onnxruntime/support.h"

#include "absl/strings/numbers.h"
#include "runtime/bindings/onnxruntime/model_writer.h"

namespace onnxcl::provider {
namespace {

std::string WhyNotAsked(Ort::ConstNode node, Abilities abilities) {
  if (!node.GetEpName().empty()) return "it is assigned already";
  if (!abilities.control_flow && !node.GetSubgraphs().empty()) {
    return "this onnxruntime cannot hand over nested graphs";
  }
  if (CanWrite(node, abilities.float64)) return "";
  return "it has a type or an attribute that is not for this device";
}

}  // namespace

std::vector<std::string> FindRefusals(Ort::ConstGraph graph, const Nodes& nodes,
                                      const std::set<std::string>& used, const Settings& settings,
                                      Abilities abilities) {
  std::vector<std::string> reasons(nodes.size());
  Nodes asked;
  std::vector<std::string*> answers;
  // As outputs they carry onnxruntime's types, which lets the check go on after a refused node.
  Values outputs;
  for (size_t i = 0; i < nodes.size(); ++i) {
    reasons[i] = WhyNotAsked(nodes[i], abilities);
    if (!reasons[i].empty()) continue;
    asked.push_back(nodes[i]);
    answers.push_back(&reasons[i]);
    for (const Ort::ConstValueInfo& value : Present(nodes[i].GetOutputs())) {
      if (used.contains(value.GetName())) outputs.push_back(value);
    }
  }
  if (outputs.empty()) {
    for (std::string* answer : answers) *answer = "nothing reads it";
    return reasons;
  }

  const WrittenModel model = WriteModel(graph, asked, outputs, {.number_nodes = true});
  Options options = settings.For({});
  model.ServeWeights(options);
  const auto note = [](void* list, const char* node, const char* /*op_type*/, const char* reason) {
    const auto& slots = *static_cast<std::vector<std::string*>*>(list);
    // Anything else names a value, and concerns a node that reads or makes it.
    size_t position = 0;
    if (absl::SimpleAtoi(node, &position) && position < slots.size()) *slots[position] = reason;
  };
  ThrowIfFailed(onnxcl_find_unsupported(model.bytes.data(), model.bytes.size(), options.get(), note,
                                        &answers));
  return reasons;
}

}  // namespace onnxcl::provider
