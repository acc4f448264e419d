// Moves each Map into the kernel that produces its operand or into those that read it.
//
// Nodes are edited in place. Every node has one result, and a node joins only its sole reader or is
// copied into its readers, so fusion cannot make a cycle.

#include <algorithm>
#include <unordered_set>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Expr;
using ir::ExprOp;
using ir::Value;

constexpr int kMostOperations = 96;
constexpr int kMostBuffers = 8;
// Tiled kernels repeat their hooks for each register, which makes fetches slow to compile.
constexpr int kMostFetchesInProduct = 1;
// What a Reduce reads may be far too large to store, so it gets this many times the limits.
constexpr int kReduceOperationsFactor = 4;
constexpr int kReduceBuffersFactor = 2;
// An input this many times smaller than a Map hardly adds to its memory traffic.
constexpr int kExpansion = 4;
// The most that is copied into several readers.
constexpr int kModestOperations = 18;
// Repeating any arithmetic for this many elements costs less than a launch.
constexpr int64_t kFewElements = 1 << 14;
constexpr size_t kMostCopies = 4;

int64_t Elements(Value value) { return value->size().nominal(); }

bool IsProduct(const ir::Node& node) {
  return node.Is<ir::ConvOp>() || node.Is<ir::MatMulOp>() || node.Is<ir::AttentionOp>();
}

bool IsWithinLimits(const ir::Node& node, const Formulas& formulas) {
  int operations = 0;
  int fetches = 0;
  std::unordered_set<Value> buffers;
  for (const Expr* formula : {&formulas.body, &formulas.epilogue}) {
    for (const ir::ExprNode* part : ir::PostOrder(*formula)) {
      operations += part->operands.empty() ? 0 : 1;
      fetches += part->op == ExprOp::kFetch ? 1 : 0;
      if (part->source != nullptr) buffers.insert(part->source);
    }
  }
  if (IsProduct(node) && fetches > kMostFetchesInProduct) return false;
  const bool reduces = node.Is<ir::ReduceOp>();
  return operations <= kMostOperations * (reduces ? kReduceOperationsFactor : 1) &&
         buffers.size() <= kMostBuffers * (reduces ? kReduceBuffersFactor : 1);
}

void PrependOrigins(Value node, Value earlier) {
  ir::Origins origins = earlier->origins;
  ir::MergeOrigins(origins, node->origins);
  node->origins = std::move(origins);
}

// Makes `map` the producer with the Map as its epilogue, if it can.
bool JoinProducer(Value map, Value producer) {
  const Expr formula = MapFormula(map);
  if (CountAccesses(formula, producer).fetches > 0) return false;
  Formulas formulas = GetFormulas(*producer);
  const Expr result = formulas.epilogue.empty() ? ir::Result(producer->dtype) : formulas.epilogue;
  formulas.epilogue = ReplaceReads(formula, producer, AsStored(result, producer->dtype));
  if (!ir::Contains(formulas.epilogue, ExprOp::kResult)) return false;
  if (!IsWithinLimits(*producer, formulas)) return false;
  map->op = producer->op;
  SetFormulas(*map, formulas);
  PrependOrigins(map, producer);
  return true;
}

// A dequantisation is better done by the reader, which leaves 8 bits in memory.
enum class Widening { kPutOff, kAllowed };

void FuseEpilogues(ir::Graph& graph, Widening widening) {
  const std::vector<Value> schedule = graph.Schedule();
  std::vector<size_t> position(graph.node_count());
  for (size_t i = 0; i < schedule.size(); ++i) position[schedule[i]->id] = i;
  for (Value map : schedule) {
    if (!map->Is<ir::MapOp>() || IsPacked(map->dtype)) continue;
    // The first is at the end of the longest chain, so a residual joins the main branch.
    std::vector<Value> inputs = map->inputs;
    std::ranges::sort(inputs, {}, [&](Value input) { return position[input->id]; });
    for (Value input : inputs) {
      if (!TakesEpilogue(*input) || input->uses != 1 || !Fills(input, map->shape)) continue;
      if (input->is_constant != map->is_constant) continue;
      const bool widens = Bits(input->dtype) == 8 && Bits(map->dtype) > 8;
      if (widens && widening == Widening::kPutOff) continue;
      if (JoinProducer(map, input)) break;
    }
  }
}

// Decides which readers take in one Map, and rewrites their formulas.
class Inliner {
 public:
  explicit Inliner(Value map)
      : map_(map), formula_(AsStored(MapFormula(map), map->dtype)), cost_(Measure(formula_)) {
    for (Value input : map->inputs) {
      input_bytes_ += ByteSize(input->dtype, Elements(input));
      if (Elements(input) * kExpansion > Elements(map)) ++large_inputs_;
    }
  }

  // Costs next to nothing, so it is inlined even where it must also be stored.
  bool IsFree() const { return map_->inputs.empty() && IsCheap(cost_); }

  bool IsWorthCopying() const {
    const int64_t bytes = ByteSize(map_->dtype, Elements(map_));
    const bool saves_traffic = large_inputs_ <= 1 && input_bytes_ < 2 * bytes;
    if (IsCheap(cost_) && saves_traffic) return true;
    const bool is_modest = cost_.operations <= kModestOperations;
    return is_modest && (IsExpansion() || Elements(map_) <= kFewElements);
  }

  // The reader's formulas with the Map inside, if that is possible and worthwhile.
  std::optional<Formulas> Into(Value reader) const {
    if (reader == nullptr || !HasFormulas(*reader)) return std::nullopt;
    if (std::ranges::count(OwnOperands(*reader), map_) > 0) return std::nullopt;
    Formulas formulas = GetFormulas(*reader);
    if (!Pays(reader, formulas.body, formulas.domain)) return std::nullopt;
    if (!Pays(reader, formulas.epilogue, reader->shape)) return std::nullopt;
    formulas.body = Substitute(formulas.body, formulas.domain.size());
    formulas.epilogue = Substitute(formulas.epilogue, reader->shape.size());
    if (LosesResult(*reader, formulas) || !IsWithinLimits(*reader, formulas)) return std::nullopt;
    return formulas;
  }

 private:
  bool IsExpansion() const { return large_inputs_ == 0; }

  // A constant condition can select the primitive's own result away.
  static bool LosesResult(const ir::Node& reader, const Formulas& formulas) {
    const auto lacks_result = [](const Expr& formula) {
      return !formula.empty() && !ir::Contains(formula, ExprOp::kResult);
    };
    return lacks_result(formulas.epilogue) ||
           (reader.Is<ir::AttentionOp>() && lacks_result(formulas.body));
  }

  // Constants are computed once, unless that stores far more than their inputs hold.
  bool IsBetterLeftUnstored(const Accesses& accesses) const {
    if (IsCheap(cost_) && IsExpansion()) return true;
    const bool is_compressed = input_bytes_ < ByteSize(map_->dtype, Elements(map_));
    return !accesses.reads && is_compressed && !map_->inputs.empty() && !cost_.has_slow_operation;
  }

  bool Pays(Value reader, const Expr& formula, const Shape& domain) const {
    const Accesses accesses = CountAccesses(formula, map_);
    const int copies = accesses.fetches + (accesses.reads ? 1 : 0);
    if (copies == 0) return true;
    // A fetch may pass over the very element whose range check fails.
    if (!accesses.reads && ir::Contains(formula_, ExprOp::kCheck)) return false;
    if (map_->is_constant && !reader->is_constant) return IsBetterLeftUnstored(accesses);
    const int64_t evaluations = Product(domain).nominal() * copies;
    if (evaluations <= std::max(Elements(map_), kFewElements)) return true;
    return IsCheap(cost_) && (copies == 1 || large_inputs_ <= 1);
  }

  Expr Substitute(const Expr& formula, size_t rank) const {
    if (formula.empty()) return formula;
    Expr read;
    return ir::Transform(formula, [&](const Expr& x) -> Expr {
      if (x->source != map_) return {};
      if (x->op == ExprOp::kFetch) return ElementAt(x->operands);
      if (read.empty()) read = ElementBroadcastTo(static_cast<int>(rank));
      return read;
    });
  }

  Expr ElementBroadcastTo(int rank) const {
    return ir::Transform(formula_, [&](const Expr& x) -> Expr {
      if (x->op != ExprOp::kCoordinate) return {};
      if (Same(map_->shape[x->index], 1)) return ir::IntConstant(DType::kInt32, 0);
      return ir::Coordinate(x->index + rank - map_->rank());
    });
  }

  Expr ElementAt(const std::vector<Expr>& at) const {
    const Expr element = ir::Transform(formula_, [&](const Expr& x) -> Expr {
      if (x->op == ExprOp::kCoordinate) return Clamped(at[x->index], map_->shape[x->index]);
      if (x->op != ExprOp::kRead) return {};
      // Fetch clamps, which also broadcasts the axes of extent 1.
      return ir::Fetch(x->source, {at.end() - x->source->rank(), at.end()});
    });
    return KeepingChecks(element, at);
  }

  // The range checks in the coordinates must run even if the element does not depend on them.
  static Expr KeepingChecks(Expr element, const std::vector<Expr>& at) {
    const std::vector<const ir::ExprNode*> kept = ir::PostOrder(element);
    for (const Expr& coordinate : at) {
      for (const ir::ExprNode* part : ir::PostOrder(coordinate)) {
        if (part->op != ExprOp::kCheck || std::ranges::count(kept, part) > 0) continue;
        element = ir::Check(part->operands[0], element);
      }
    }
    return element;
  }

  static Expr Clamped(const Expr& coordinate, Dim extent) {
    const DType dtype = coordinate.dtype() == DType::kInt32 ? DType::kInt32 : DType::kInt64;
    const Expr inside = ir::Clamp(ir::Cast(coordinate, dtype), 0, ir::Size(extent - 1, dtype));
    return ir::Cast(inside, DType::kInt32);
  }

  Value map_;
  Expr formula_;
  Cost cost_;
  int64_t input_bytes_ = 0;
  int large_inputs_ = 0;
};

// Prologues and copies wait until every producer has had the chance to take an epilogue.
enum class Readers { kSoleMap, kAny };

// Gives the nodes that read the Map's inputs afterwards: those that took it in, and itself if kept.
std::vector<Value> InlineMap(Value map, const std::vector<Value>& readers, Readers allowed) {
  const bool is_shared = readers.size() > 1;
  if (allowed == Readers::kSoleMap &&
      (is_shared || readers[0] == nullptr || !readers[0]->Is<ir::MapOp>())) {
    return {map};
  }
  const Inliner inliner(map);
  const bool may_stay = inliner.IsFree() || map->is_constant;
  if (is_shared && !may_stay && (readers.size() > kMostCopies || !inliner.IsWorthCopying())) {
    return {map};
  }
  std::vector<std::pair<Value, Formulas>> edits;
  for (Value reader : readers) {
    if (is_shared && reader != nullptr && reader->is_constant && !inliner.IsFree()) continue;
    if (auto formulas = inliner.Into(reader)) edits.emplace_back(reader, std::move(*formulas));
  }
  std::vector<Value> heirs;
  if (edits.size() < readers.size()) {
    if (!may_stay) return {map};
    heirs.push_back(map);
  }
  for (const auto& [reader, formulas] : edits) {
    SetFormulas(*reader, formulas);
    PrependOrigins(reader, map);
    heirs.push_back(reader);
  }
  return heirs;
}

// Goes backwards, so that readers which have merged, as in x * sigmoid(x), count as one.
void InlineMaps(ir::Graph& graph, Readers allowed) {
  const std::vector<Value> schedule = graph.Schedule();
  std::vector<std::vector<Value>> readers(graph.node_count());
  for (Value output : graph.outputs) readers[output->id].push_back(nullptr);
  for (auto next = schedule.rbegin(); next != schedule.rend(); ++next) {
    Value node = *next;
    std::vector<Value> own = std::move(readers[node->id]);
    std::ranges::sort(own, {}, [](Value reader) { return reader == nullptr ? -1 : reader->id; });
    own.erase(std::unique(own.begin(), own.end()), own.end());
    const std::vector<Value> heirs =
        node->Is<ir::MapOp>() ? InlineMap(node, own, allowed) : std::vector<Value>{node};
    for (Value input : node->inputs) {
      readers[input->id].insert(readers[input->id].end(), heirs.begin(), heirs.end());
    }
  }
}

// Fused casts there and back leave a Map that only copies.
Value DropCopy(ir::Builder& builder, Value node) {
  const auto* map = node->As<ir::MapOp>();
  if (map == nullptr || node->inputs.size() != 1) return nullptr;
  if (node->inputs[0]->dtype != node->dtype) return nullptr;
  Expr element = map->expr;
  if (element->op == ExprOp::kNarrow && element->index == static_cast<int>(node->dtype)) {
    element = element->operands[0];
  }
  return element->op == ExprOp::kRead ? builder.Broadcast(node->inputs[0], node->shape) : nullptr;
}

void FuseChains(ir::Graph& graph) {
  FuseEpilogues(graph, Widening::kPutOff);
  InlineMaps(graph, Readers::kSoleMap);
  FuseEpilogues(graph, Widening::kPutOff);
}

}  // namespace

void Fuse(ir::Graph& graph) {
  FuseChains(graph);
  HoistMaps(graph);
  FuseChains(graph);
  SinkMaps(graph);
  InlineMaps(graph, Readers::kAny);
  FuseEpilogues(graph, Widening::kAllowed);
  ir::Rewrite(graph, DropCopy);
  ir::Rewrite(graph, NormalizeGatheredRows);
}

}  // namespace onnxcl::passes
