#pragma once

#include <vector>

#include "runtime/bindings/onnxruntime/ort.h"

namespace onnxcl::provider {

// Joins the supported ones of a graph's nodes into as few groups as the others allow. No path
// leaves a group and comes back, and only tensors cross its border.
std::vector<Nodes> GroupNodes(Ort::ConstGraph graph, std::vector<bool> supported);

}  // namespace onnxcl::provider
