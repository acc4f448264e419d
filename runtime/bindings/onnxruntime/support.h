#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/bindings/onnxruntime/settings.h"

namespace onnxcl::provider {

struct Abilities {
  bool float64 = false;
  // Whether onnxruntime can fuse nodes that have nested graphs, and nodes inside those.
  bool control_flow = false;
};

// For each node, why it is left to onnxruntime; empty if onnxcl runs it. `nodes` are in topological
// order, `graph` gives their opsets, and `used` names the outputs that anything reads.
std::vector<std::string> FindRefusals(Ort::ConstGraph graph, const Nodes& nodes,
                                      const std::set<std::string>& used, const Settings& settings,
                                      Abilities abilities);

}  // namespace onnxcl::provider
