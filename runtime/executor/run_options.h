#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/tensor.h"
#include "runtime/cl/device_info.h"
#include "runtime/cl/program_source.h"

namespace onnxcl {

namespace ir {
class Graph;
}

struct NodeName {
  std::string name;
  std::string op_type;
};

struct LaunchReport {
  std::vector<NodeName> nodes;
  std::string variant;
  std::string parameters;
  // Null on the host.
  std::shared_ptr<const ocl::ProgramSource> program;
  bool on_host = false;
  // The host waits for the device after this step.
  bool then_waits = false;
  int64_t flops = 0;
  int64_t bytes_moved = 0;
  // With RunOptions::profile: device times, from the start of the run's first launch.
  double start_ms = 0;
  double duration_ms = 0;
};

struct RunReport {
  // In order, host nodes among them.
  std::vector<LaunchReport> steps;
  // The launches that prepare the weights of this run's plans, whether or not they ran this time.
  std::vector<LaunchReport> preparation;
  int64_t launches = 0;
  int64_t host_nodes = 0;
  // Times the host had to wait for the device.
  int64_t waits = 0;
  // Lowering, planning, building programs and preparing weights in this run.
  double compile_ms = 0;
  int64_t graphs_compiled = 0;
  int64_t arena_bytes = 0;
  // The peak of the live tensors in the arena.
  int64_t arena_lower_bound_bytes = 0;
  // Weights as stored on the device, with tables.
  int64_t weight_bytes = 0;
  // Arena, weights, inputs and outputs.
  int64_t device_bytes = 0;
  // Of `launches`, how many ran within chains, and the number of those.
  int64_t chained_launches = 0;
  int64_t chains = 0;
  // With RunOptions::plan_only: each writes the program that a plan's chains would have.
  std::vector<std::function<ocl::ProgramSource()>> chain_programs;
};

// An ONNX tensor that the fused plan really holds.
struct LayerOutput {
  std::string name;
  // Index in RunReport::steps of the launch that finished it.
  int64_t step = 0;
  std::vector<NodeName> nodes;
  // On the host, row-major, in the type that the device stores.
  Tensor tensor;
};

struct RunOptions {
  // For each output, whether it stays on the device. Empty: none does.
  std::vector<bool> keep_on_device;
  // Empty, or for each output a tensor of its type and extents to write it to, if there is one.
  std::vector<std::optional<Tensor>> destinations;
  // Returns once the work is queued, with the outputs on the device or bound for `destinations`.
  bool only_enqueues = false;
  // Fills the report without building or running more than later planning depends on. The outputs
  // have their types and extents but no elements.
  bool plan_only = false;
  bool profile = false;
  RunReport* report = nullptr;
  // Sees each layer as it is computed. A tensor that it returns (any numeric type, the same
  // extents) replaces the layer's values for the rest of the run.
  std::function<std::optional<Tensor>(const LayerOutput&)> observe;
  // If set, only the layers whose names it accepts are read back for `observe`.
  std::function<bool(const std::string& name)> observes;
  // Sees each graph that this run compiles, after "lowering" and after each pass.
  std::function<void(std::string_view stage, ir::Graph& graph)> see_ir;
  // For a model's first run: the report shows the plans that this device would get.
  const ocl::DeviceInfo* report_for = nullptr;
  // Builds the chains now, which otherwise arrive once a plan has run often.
  bool awaits_chains = false;
};

}  // namespace onnxcl
