#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/compiler/checks/step.h"

namespace onnxcl::compiler {

// A step that must not be used.
struct Failure {
  const Step* step;
  // "does not build: ..."
  std::string reason;
  // A call of the driver failed, as it might for any kernel.
  bool may_be_passing = false;
};

// Those that gave a wrong answer or crashed the driver before. Builds and runs nothing.
std::vector<Failure> RememberedFailures(const ocl::Device& device, const PlanInSteps& planned);

// Builds the plan's programs. `checkpoint` is called now and then, and may throw to give up.
std::vector<Failure> BuildFailures(const ocl::Device& device, const PlanInSteps& planned,
                                   const std::function<void()>& checkpoint);

// Checks enough of the steps to cover every program without a verdict, and remembers the verdicts.
std::vector<Failure> CheckFailures(const ocl::Device& device, const PlanInSteps& planned,
                                   Precision precision, const std::function<void()>& checkpoint);

}  // namespace onnxcl::compiler
