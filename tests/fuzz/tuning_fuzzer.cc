// Tuning files: whatever is read must survive being written, and must be safe to plan with.

#include "ops/cl/plan_graph.h"
#include "runtime/compiler/problem.h"
#include "runtime/compiler/tuning_file.h"
#include "tests/fuzz/absent_device.h"
#include "tests/fuzz/fuzzer.h"

namespace onnxcl::fuzz {
namespace {

void PlanWith(const planner::Choice& choice, DType dtype) {
  const auto build = [dtype](compiler::Sketch& s) {
    ir::Value x = s.Input(dtype, {1, 16, 5, 5});
    ir::Value w = s.Input(dtype, {16, 16, 3, 3});
    return IsFloat(dtype) ? s.Conv(x, w, {}) : s.IntegerConv(x, w, nullptr, nullptr, {});
  };
  const auto chooser = [&](const planner::Decision& /*decision*/) { return choice; };
  ops::PlanGraph(*compiler::Instance({"", build}).graph,
                 {.device = AbsentDevice(), .chooser = chooser});
}

}  // namespace
}  // namespace onnxcl::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxcl;
  compiler::TuningFile file;
  if (!fuzz::Accepts([&] { file = compiler::ParseTuningFile(fuzz::AsText(data, size)); })) return 0;
  const std::string text = compiler::FormatTuningFile(file);
  fuzz::Expect(compiler::FormatTuningFile(compiler::ParseTuningFile(text)) == text);
  if (file.empty() || file.begin()->second.empty()) return 0;
  constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat16, DType::kInt8};
  fuzz::PlanWith(file.begin()->second.begin()->second.choice, kTypes[size % std::size(kTypes)]);
  return 0;
}
