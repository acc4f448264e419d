#pragma once

#include <memory>
#include <vector>

#include "runtime/cl/device_info.h"
#include "runtime/ir/graph.h"

namespace onnxcl::compiler {

// Whether the device has every type that the graph computes in.
bool RunsOnDevice(ir::Graph& graph, const ocl::DeviceInfo& device);

// Where a stage's inputs and outputs are in a list of tensors that begins with the whole graph's
// inputs.
struct Wiring {
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// A graph as several that run in turn, of which each has either only nodes with float64, or none.
struct Stages {
  // For a graph that is not yet optimised, since fusion would spread float64 to other nodes.
  explicit Stages(ir::Graph& graph);

  std::vector<std::unique_ptr<ir::Graph>> graphs;
  std::vector<Wiring> wirings;
  // Where the whole graph's outputs are in the list.
  std::vector<int> outputs;
};

}  // namespace onnxcl::compiler
