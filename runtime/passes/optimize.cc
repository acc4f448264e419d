#include "runtime/passes/optimize.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "runtime/ir/verify.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

struct Pass {
  const char* name;
  void (*run)(ir::Graph&);
  bool is_optional = true;
};

constexpr auto kPasses = std::to_array<Pass>({
    {"append", AppendInPlace},
    {"expand_append", ExpandAppends, false},
    {"share", ShareDuplicates},
    {"simplify", Simplify},
    {"quantize", FoldQuantization},
    {"expand_quantization", ExpandQuantization, false},
    {"norm", RecognizeNorms},
    {"attention", RecognizeAttention},
    {"last_position", NarrowToLastPosition},
    {"merge_matmul", MergeMatMuls},
    {"fold_scale", FoldScales},
    {"gather", GatherRearrangements},
    {"fuse", Fuse},
});

}  // namespace

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const Pass& pass : kPasses) {
    if (pass.is_optional) names.emplace_back(pass.name);
  }
  return names;
}

void CheckPassNames(const std::vector<std::string>& names) {
  std::vector<std::string> known = PassNames();
  known.emplace_back(kChainPass);
  for (const std::string& name : names) {
    if (name == "all" || std::ranges::count(known, name) > 0) continue;
    Fail(ErrorKind::kInvalidInput, "there is no pass named '", name, "'; the passes are ",
         absl::StrJoin(known, ", "), " and all");
  }
}

void Optimize(ir::Graph& graph, const ModelOptions& options, const PassObserver& observer) {
  CheckPassNames(options.disabled_passes);
  const bool verifies = std::getenv("ONNXCL_VERIFY_IR") != nullptr;
  const auto after = [&](std::string_view pass) {
    if (observer) observer(pass, graph);
    try {
      if (verifies) ir::Verify(graph);
    } catch (const Error& error) {
      throw error.WithContext(absl::StrCat("after ", std::string(pass)));
    }
  };
  after("lowering");
  for (const Pass& pass : kPasses) {
    if (pass.is_optional && options.Disables(pass.name)) continue;
    pass.run(graph);
    after(pass.name);
  }
  ApplyPrecision(graph, options);
  after("precision");
}

}  // namespace onnxcl::passes
