#include "runtime/passes/optimize.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

struct Pass {
  // Null for a pass that cannot be disabled.
  const char* name;
  void (*run)(ir::Graph&);
};

constexpr std::array<Pass, 9> kPasses = {{
    {"share", ShareDuplicates},
    {"simplify", Simplify},
    {"quantize", FoldQuantization},
    {nullptr, ExpandQuantization},
    {"norm", RecognizeNorms},
    {"attention", RecognizeAttention},
    {"merge_matmul", MergeMatMuls},
    {"fold_scale", FoldScales},
    {"fuse", Fuse},
}};

bool Has(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

}  // namespace

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const Pass& pass : kPasses) {
    if (pass.name != nullptr) names.emplace_back(pass.name);
  }
  return names;
}

void CheckPassNames(const std::vector<std::string>& names) {
  const std::vector<std::string> known = PassNames();
  for (const std::string& name : names) {
    if (name == "all" || Has(known, name)) continue;
    Fail(ErrorKind::kInvalidInput, "there is no pass named '", name, "'; the passes are ",
         absl::StrJoin(known, ", "), " and all");
  }
}

void Optimize(ir::Graph& graph, const ModelOptions& options) {
  const std::vector<std::string>& disabled = options.disabled_passes;
  CheckPassNames(disabled);
  for (const Pass& pass : kPasses) {
    if (pass.name != nullptr && (Has(disabled, "all") || Has(disabled, pass.name))) continue;
    pass.run(graph);
  }
  ApplyPrecision(graph, options);
}

}  // namespace onnxcl::passes
