#include "tools/onnx_run/compare/narrowed_nodes.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/compare/reference.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

using ir::Value;

double Elements(Value node) { return static_cast<double>(ElementCount(Actuals(node->shape))); }
double Extent(Value node, int axis) {
  return static_cast<double>(node->shape[axis < 0 ? axis + node->rank() : axis].actual());
}

// 0 for anything but a product of floats.
double MultiplyAdds(Value node) {
  if (node->empty() || node->inputs.empty() || !IsFloat(node->inputs[0]->dtype)) return 0;
  const Value left = node->inputs[0];
  if (node->Is<ir::MatMulOp>()) return Elements(node) * Extent(left, -1);
  if (const auto* conv = node->As<ir::ConvOp>()) {
    const Value weights = node->inputs[1];
    return Elements(conv->transposed ? left : node) * Elements(weights) / Extent(weights, 0);
  }
  if (!node->Is<ir::AttentionOp>()) return 0;
  const double queries = Elements(node) / Extent(node, -1);
  return queries * Extent(node->inputs[2], -2) * (Extent(left, -1) + Extent(node, -1));
}

// Keeping any of a fused node's origins keeps all of it. Its product and its last one still name
// it where other sizes fuse differently, and are seldom shared with another node.
std::vector<std::string> NamesToKeep(Value node, bool is_product) {
  ir::Origins origins = node->origins;
  std::erase_if(origins,
                [](const auto& x) { return absl::StrContains(x->name, kFixedDrawsMarker); });
  if (origins.empty()) return {};
  const auto product =
      std::ranges::find_if(origins, [](const auto& x) { return IsProduct(x->op_type); });
  if (!is_product || product >= origins.end() - 1) return {origins.back()->name};
  return {(*product)->name, origins.back()->name};
}

// "/a/b/" gives "/", "/a/" and "/a/b/".
std::vector<std::string> ScopesOf(const std::string& name) {
  std::vector<std::string> scopes;
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    scopes.push_back(name.substr(0, end + 1));
  }
  return scopes;
}

}  // namespace

std::vector<std::string> NamesOrScopes(const std::vector<NarrowedNode>& nodes,
                                       const std::vector<bool>& kept) {
  constexpr int kLeastNames = 4;
  constexpr double kMostLostShare = 0.01;
  struct Tally {
    int kept = 0;
    int released = 0;
    double released_multiply_adds = 0;
  };
  std::map<std::string, Tally> tallies;
  double multiply_adds = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    multiply_adds += nodes[i].multiply_adds;
    for (const std::string& name : nodes[i].names) {
      for (const std::string& scope : ScopesOf(name)) {
        Tally& tally = tallies[scope];
        ++(kept[i] ? tally.kept : tally.released);
        if (!kept[i] && name == nodes[i].names.front()) {
          tally.released_multiply_adds += nodes[i].multiply_adds;
        }
      }
    }
  }
  const auto is_mostly_kept = [&](const std::string& scope) {
    const Tally& tally = tallies[scope];
    return tally.kept >= std::max(kLeastNames, tally.released) &&
           tally.released_multiply_adds <= kMostLostShare * multiply_adds;
  };
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!kept[i]) continue;
    for (const std::string& name : nodes[i].names) {
      const std::vector<std::string> scopes = ScopesOf(name);
      const auto widest = std::ranges::find_if(scopes, is_mostly_kept);
      const std::string line = widest == scopes.end() ? name : LiteralPattern(*widest) + "*";
      if (seen.insert(line).second) lines.push_back(line);
    }
  }
  return lines;
}

void Narrowing::See(std::string_view stage, ir::Graph& graph) {
  const std::vector<Value> schedule = graph.Schedule();
  if (stage == "precision") {
    for (const Value node : schedule) Add(node);
    return;
  }
  types_before_.assign(graph.node_count(), DType::kFloat32);
  for (const Value node : schedule) types_before_[node->id] = node->dtype;
}

double Narrowing::NarrowShareOfMultiplyAdds() const {
  return multiply_adds_ > 0 ? narrow_multiply_adds_ / multiply_adds_ : 0;
}

// The new nodes are casts of a product's factors, and views of those.
bool Narrowing::WasNarrowed(Value node) const {
  return IsNew(node) || node->dtype != types_before_[node->id];
}

void Narrowing::Add(Value node) {
  if (IsNew(node) || node->is_constant || node->is_view() || node->Is<ir::ConcatOp>()) return;
  const double multiply_adds = MultiplyAdds(node);
  const bool is_product = multiply_adds > 0;
  multiply_adds_ += multiply_adds;
  if (is_product && (node->numerics.is_tf32() || IsNarrowFloat(node->inputs[0]->dtype))) {
    narrow_multiply_adds_ += multiply_adds;
  }
  const auto was_narrowed = [&](Value x) { return WasNarrowed(x); };
  if (!node->numerics.is_tf32() && !WasNarrowed(node) &&
      std::ranges::none_of(node->inputs, was_narrowed)) {
    return;
  }
  NarrowedNode narrowed = {NamesToKeep(node, is_product), {}, multiply_adds};
  if (WasNarrowed(node)) narrowed.halves.push_back(node->name);
  // A product casts its factors, even where their producer stores float32.
  const size_t factors = !is_product ? 0 : node->Is<ir::AttentionOp>() ? 3 : 2;
  for (Value factor : Span<Value>(node->inputs).subspan(0, factors)) {
    if (!WasNarrowed(factor)) continue;
    while ((IsNew(factor) || factor->is_view()) && !factor->inputs.empty()) {
      factor = factor->inputs[0];
    }
    narrowed.halves.push_back(factor->name);
  }
  if (!narrowed.names.empty()) nodes_.push_back(std::move(narrowed));
}

}  // namespace onnxcl::cli
