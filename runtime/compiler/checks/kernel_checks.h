#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "ops/cl/plan_graph.h"
#include "runtime/cl/device.h"

namespace onnxcl::compiler {

// Makes one model's plans from kernels that are known to work on the device. Thread-safe.
class KernelChecks {
 public:
  enum class Depth {
    kRunKernels,
    // For a plan that is only reported: it avoids what is known to fail, and runs nothing.
    kRememberedOnly,
  };

  explicit KernelChecks(const ocl::Device& device) : device_(device) {}

  // As ops::PlanGraph, but where a step fails its check, the graph is planned again without the
  // optional instructions that the step asked for, and then with its other variants. Throws
  // kDevice, naming the kernel, if nothing is left. `checkpoint` is called now and then, and may
  // throw.
  std::shared_ptr<const planner::Plan> Plan(ir::Graph& graph, ops::PlanOptions options,
                                            const std::function<void()>& checkpoint = {},
                                            Depth depth = Depth::kRunKernels);

  // False for a feature that some plan had to give up.
  bool Allows(const std::string& feature) const;

 private:
  const ocl::Device& device_;
  mutable std::mutex mutex_;
  std::set<std::string> dropped_features_;
};

}  // namespace onnxcl::compiler
