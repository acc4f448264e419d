// Import, lowering, the passes and planning. No kernel runs: every graph gives zeros.

#include <algorithm>

#include "ops/cl/plan_graph.h"
#include "ops/cl/targets/target.h"
#include "ops/reference/evaluate.h"
#include "runtime/interpreter/model_program.h"
#include "runtime/passes/optimize.h"
#include "tests/fuzz/absent_device.h"
#include "tests/fuzz/fuzzer.h"

namespace onnxcl::fuzz {
namespace {

constexpr Limits kLimits = {
    .max_nesting = 8, .max_nodes = 2000, .max_tensor_bytes = 1 << 20, .max_loop_iterations = 8};

Tensor Zeros(DType dtype, Extents extents) {
  if (ElementCount(extents) > kLimits.max_tensor_bytes) Fail(ErrorKind::kLimit, "too large");
  return {dtype, std::move(extents)};
}

class PlanningBackend : public ir::Backend {
 public:
  explicit PlanningBackend(ModelOptions options) : options_(std::move(options)) {}

  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> graph) override {
    passes::Optimize(*graph, options_);
    auto planned = std::make_shared<Planned>();
    planned->plan = ops::PlanGraph(*graph, {.device = AbsentDevice(), .model = options_});
    return planned;
  }

  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& executable,
                          const ir::GraphRun& run) override {
    std::vector<Tensor> outputs;
    for (const auto& [dtype, shape] : static_cast<const Planned&>(*executable).plan->outputs) {
      Extents extents;
      for (const Dim extent : shape) extents.push_back(extent.In(run.dims));
      outputs.push_back(Zeros(dtype, std::move(extents)));
    }
    return outputs;
  }

  Tensor ToHost(const Tensor& tensor) override { return tensor; }
  void NoteHostNode(const ir::Origin& /*origin*/) override {}
  void CheckCancelled() override {}

 private:
  struct Planned : ir::Executable {
    std::shared_ptr<const planner::Plan> plan;
  };

  ModelOptions options_;
};

Datum InputFor(const ValueInfo& input) {
  Extents extents;
  for (const DeclaredDim& dim : input.shape.value_or(std::vector<DeclaredDim>(2))) {
    extents.push_back(dim.size >= 0 ? dim.size : 3);
  }
  const Tensor tensor = Zeros(input.dtype, std::move(extents));
  return input.is_sequence ? Datum(std::vector<Tensor>(2, tensor)) : Datum(tensor);
}

// The file's size picks the target and precision, so that plain models can be seeds.
ModelOptions OptionsFor(size_t size) {
  static const std::vector<std::string> targets = ops::TargetNames();
  return {.precision = static_cast<Precision>(size % 3),
          .target = size % 2 == 0 ? "" : targets[size / 2 % targets.size()],
          .limits = kLimits};
}

void ImportAndPlan(const Bytes& bytes) {
  const auto no_file = [](const std::string& /*location*/) { return Bytes(); };
  const auto program = interpreter::ModelProgram::Load({.bytes = bytes, .read_external = no_file},
                                                       kLimits, reference::Evaluate);
  const ModelInfo& info = program->info();
  if (!info.unsupported.empty()) return;
  std::vector<Datum> inputs;
  std::ranges::transform(info.inputs, std::back_inserter(inputs), InputFor);
  PlanningBackend backend(OptionsFor(bytes.size));
  program->Run(inputs, std::vector<bool>(info.outputs.size(), true), backend);
}

}  // namespace
}  // namespace onnxcl::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxcl::fuzz;
  if (size > 0) Accepts([&] { ImportAndPlan({reinterpret_cast<const std::byte*>(data), size}); });
  return 0;
}
