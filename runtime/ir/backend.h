#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// A compiled graph. Immutable, and shared by every run of the model on any thread.
class Executable {
 public:
  virtual ~Executable() = default;
};

struct GraphRun {
  // One for each graph input, on the host or the device.
  Span<Tensor> inputs;
  // From SymbolTable::Evaluate.
  Span<int64_t> dims;
  // For each graph output: whether it is wanted on the host. Others may stay on the device.
  std::vector<bool> to_host;
  // Nothing in the model reads the outputs, so a run that only plans can skip the work.
  bool is_last = false;
  // With `is_last`: pairs of an output and an output of the model that it is part of.
  Span<std::pair<int, int>> model_outputs;
};

// What runs graphs for one run of a model at a time: an OpenCL context, or the host reference.
class Backend {
 public:
  virtual ~Backend() = default;

  // May add guards to the graph's symbol table.
  virtual std::shared_ptr<const Executable> Compile(std::unique_ptr<Graph> graph) = 0;
  virtual std::vector<Tensor> Run(const std::shared_ptr<const Executable>& executable,
                                  const GraphRun& run) = 0;
  virtual Tensor ToHost(const Tensor& tensor) = 0;
  // Without a device, the tensor stays as it is.
  virtual Tensor ToDevice(const Tensor& tensor) { return tensor; }
  // Reports a node whose tensor arithmetic ran on the host.
  virtual void NoteHostNode(const Origin& origin) = 0;
  // Reports why what was compiled before does not serve these inputs.
  virtual void NoteRecompilation(const std::string& /*cause*/) {}
  // Whether the graphs that this run uses are to be kept for as long as the model.
  virtual bool IsPreparing() const { return false; }
  // Throws if the run was cancelled.
  virtual void CheckCancelled() = 0;
};

}  // namespace onnxcl::ir
