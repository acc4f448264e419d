#include "runtime/bindings/onnxruntime/provider.h"

#include <cstring>

#include "runtime/bindings/onnxruntime/grouping.h"

namespace onnxcl::provider {
namespace {

void AddNames(const Values& values, std::set<std::string>& names) {
  for (const Ort::ConstValueInfo& value : Present(values)) names.insert(value.GetName());
}

void EraseNodeNames(Ort::ConstGraph graph, std::set<std::string>& names) {
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    const Values outputs = Present(node.GetOutputs());
    names.erase(node.GetName().empty() && !outputs.empty() ? outputs[0].GetName() : node.GetName());
    for (const auto& nested : node.GetSubgraphs()) EraseNodeNames(nested.sub_graph, names);
  }
}

}  // namespace

Provider::Provider(Settings settings, std::shared_ptr<const Device> device, bool fuses_control_flow,
                   const OrtLogger* logger)
    : OrtEp{},
      settings_(std::move(settings)),
      device_(std::move(device)),
      abilities_{.float64 = std::strstr(device_->info().extensions, "cl_khr_fp64") != nullptr,
                 .control_flow = fuses_control_flow},
      logger_(logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept -> const char* { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** results, OrtNode** /*context_nodes*/) noexcept {
    return Guard([&] {
      std::vector<std::unique_ptr<Partition>> partitions(count);
      for (size_t i = 0; i < count; ++i) {
        partitions[i] = static_cast<Provider*>(self)->MakePartition(Ort::ConstGraph(graphs[i]),
                                                                    Ort::ConstNode(fused[i]));
      }
      for (size_t i = 0; i < count; ++i) results[i] = partitions[i].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** partitions, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Partition*>(partitions[i]);
  };
}

// onnxruntime shows nested graphs before the one that holds them.
bool Provider::WillClaimParent(Ort::ConstGraph graph) const {
  const Ort::ConstNode parent = graph.GetParentNode();
  std::set<std::string> used;
  AddNames(parent.GetOutputs(), used);
  return FindRefusals(graph, {parent}, used, settings_, abilities_)[0].empty();
}

void Provider::NoteMainGraph(Ort::ConstGraph graph) {
  AddNames(graph.GetInputs(), model_inputs_);
  std::set<std::string> unknown = settings_.fp32_nodes();
  if (!unknown.empty()) EraseNodeNames(graph, unknown);
  for (const std::string& name : unknown) {
    Log(logger_, ORT_LOGGING_LEVEL_WARNING,
        "fp32_node: there is no node '" + name + "'; onnxruntime's optimiser may have renamed it");
  }
}

void Provider::Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (graph.GetParentNode() == nullptr) {
    NoteMainGraph(graph);
  } else if (!abilities_.control_flow || WillClaimParent(graph)) {
    return;
  }
  const Nodes nodes = graph.GetNodes();
  std::set<std::string> used;
  AddNames(graph.GetOutputs(), used);
  for (const Ort::ConstNode& node : nodes) AddNames(ReadsOf(node), used);

  const auto refusals = FindRefusals(graph, nodes, used, settings_, abilities_);
  std::vector<bool> supported;
  for (size_t i = 0; i < nodes.size(); ++i) {
    supported.push_back(refusals[i].empty());
    if (supported.back()) continue;
    Log(logger_, ORT_LOGGING_LEVEL_INFO,
        "not claiming node '" + nodes[i].GetName() + "' (" + nodes[i].GetOperatorType() +
            "): " + refusals[i]);
  }
  // The weights stay with onnxruntime; see Partition.
  const OrtNodeFusionOptions fusion = {ORT_API_VERSION, /*drop_constant_initializers=*/false};
  for (const Nodes& group : GroupNodes(graph, supported)) {
    const std::vector<const OrtNode*> members(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, members.data(),
                                                                        members.size(), &fusion));
  }
}

std::unique_ptr<Partition> Provider::MakePartition(Ort::ConstGraph graph,
                                                   Ort::ConstNode fused) const {
  const auto has_shape = [&](const std::string& name) { return model_inputs_.contains(name); };
  WrittenModel written =
      WriteModel(graph, graph.GetNodes(), fused.GetOutputs(), {.has_shape = has_shape});
  Options options = settings_.For(written.node_names);
  options.SetDevice(device_->get());
  return std::make_unique<Partition>(std::move(written), fused, std::move(options));
}

}  // namespace onnxcl::provider
