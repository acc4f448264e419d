#pragma once

#include <memory>
#include <set>
#include <string>

#include "runtime/bindings/onnxruntime/partition.h"
#include "runtime/bindings/onnxruntime/support.h"

namespace onnxcl::provider {

// The provider of one session: claims nodes, and makes a Partition of each group.
class Provider : public OrtEp {
 public:
  Provider(Settings settings, std::shared_ptr<const Device> device, bool fuses_control_flow,
           const OrtLogger* logger);

 private:
  void Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  bool WillClaimParent(Ort::ConstGraph graph) const;
  void NoteMainGraph(Ort::ConstGraph graph);
  std::unique_ptr<Partition> MakePartition(Ort::ConstGraph graph, Ort::ConstNode fused) const;

  Settings settings_;
  std::shared_ptr<const Device> device_;
  Abilities abilities_;
  const OrtLogger* logger_;
  // onnxruntime checks the shapes of these. Those of other values may be left from another size.
  std::set<std::string> model_inputs_;
};

}  // namespace onnxcl::provider
