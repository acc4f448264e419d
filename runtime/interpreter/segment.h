#pragma once

#include <memory>
#include <vector>

#include "runtime/interpreter/signature.h"
#include "runtime/ir/host_program.h"

namespace onnxcl::interpreter {

// What every run of a program shares.
struct Environment {
  SourceModel model;
  Limits limits;
  ir::Evaluator evaluator;
};

// Consecutive nodes of a source graph, compiled for the inputs that fit one signature.
struct Segment {
  // Where one tensor of a result comes from.
  struct Source {
    enum class Kind { kBackend, kHostProgram, kInput, kConstant };

    Kind kind;
    int index = 0;
    Tensor constant;
  };
  struct Result {
    Slot slot;
    Datum::Kind kind;
    Role role = Role::kData;
    // To be Resolved for each run.
    SharedLabels labels;
    std::vector<Source> tensors;
  };

  // The position of the first node that it does not cover. If that is where it starts, the node
  // must be interpreted.
  int end = 0;
  Signature signature;
  std::shared_ptr<const SymbolTable> symbols;
  std::vector<TensorPlace> inputs;
  std::vector<Result> results;
  // Values from before it that nothing after it reads.
  std::vector<Slot> released;
  ir::HostProgram shape_arithmetic;

  // Null if the device has nothing to do.
  std::shared_ptr<const ir::Executable> executable;
  // Positions in `inputs`.
  std::vector<int> backend_inputs;
  // For each output of the executable: whether the host reads it next.
  std::vector<bool> to_host;
  // Pairs of an output of the executable and an output of the source graph that it is part of.
  std::vector<std::pair<int, int>> graph_outputs;
  // The model's outputs that are caches, each with whether it was compiled to go to the host.
  std::vector<std::pair<int, bool>> cache_outputs;
};

// Whether the node never takes part in a segment that starts with it.
bool StartsNoSegment(const SourceNode& node);

// Lowers from node `start` onward, for the values now in the frame. `to_host` is by output.
std::shared_ptr<Segment> CompileSegment(const Environment& environment, const SourceGraph& graph,
                                        int start, const std::vector<bool>& to_host, Frame& frame,
                                        ir::Backend& backend);

}  // namespace onnxcl::interpreter
