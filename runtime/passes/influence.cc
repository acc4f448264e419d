#include "runtime/passes/influence.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "runtime/passes/formulas.h"

namespace onnxcl::passes {
namespace {

using ir::Expr;
using ir::ExprNode;
using ir::ExprOp;
using ir::Value;

// An addend below this is an epsilon, which leaves a zero tiny.
constexpr double kLargestEpsilon = 1e-3;
// Larger constants are weights, which are not read here.
constexpr int64_t kMostScannedElements = 4096;

// How a mark travels from an operation to what it reads.
struct Rule {
  // Whether the operation marks this operand by itself.
  bool (*starts)(const ExprNode& part, size_t operand);
  // Whether a marked operation passes the mark on to this operand.
  bool (*passes)(const ExprNode& part, size_t operand);
  // Whether a mark on the sums of a product, window or reduction goes on to what they add up.
  bool crosses_sums = false;
  bool marks_what_is_ranked = false;
};

struct Marks {
  // What a node stores, and what its primitive gives before the epilogue.
  std::vector<bool> stored;
  std::vector<bool> sums;
};

bool IsComparison(const ExprNode& part) {
  return part.op >= ExprOp::kEqual && part.op <= ExprOp::kLessEqual;
}
bool IsAngular(const ExprNode& part) { return part.op >= ExprOp::kSin && part.op <= ExprOp::kTan; }
bool Truncates(const ExprNode& part) {
  return part.op == ExprOp::kFloor || part.op == ExprOp::kCeil;
}

// A Select such as x < 0 ? a * x : x, whose arms meet where it switches.
bool IsKink(const ExprNode& select) {
  const Expr& condition = select.operands[0];
  if (!IsComparison(*condition.get()) || condition->op == ExprOp::kEqual) return false;
  return std::ranges::any_of(condition->operands, [&](const Expr& compared) {
    return compared->op != ExprOp::kConstant && (compared.get() == select.operands[1].get() ||
                                                 compared.get() == select.operands[2].get());
  });
}

// Gives whether the mark reaches the formula's Result.
bool MarkFormula(const Expr& formula, bool is_marked, const Rule& rule, std::vector<bool>& stored) {
  const std::vector<const ExprNode*> parts = ir::PostOrder(formula);
  std::unordered_set<const ExprNode*> marked;
  // Parts that are read as something other than a kink's condition.
  std::unordered_set<const ExprNode*> read = {formula.get()};
  if (is_marked) marked.insert(formula.get());
  bool reaches_result = formula.empty() && is_marked;
  for (auto next = parts.rbegin(); next != parts.rend(); ++next) {
    const ExprNode& part = **next;
    const bool has_mark = marked.contains(&part);
    if (has_mark && part.source != nullptr) stored[part.source->id] = true;
    reaches_result |= has_mark && part.op == ExprOp::kResult;
    for (size_t i = 0; i < part.operands.size(); ++i) {
      if (i == 0 && part.op == ExprOp::kSelect && IsKink(part)) continue;
      read.insert(part.operands[i].get());
      if ((read.contains(&part) && rule.starts(part, i)) || (has_mark && rule.passes(part, i))) {
        marked.insert(part.operands[i].get());
      }
    }
  }
  return reaches_result;
}

bool RanksItsOperand(Value node) {
  const auto* reduce = node->As<ir::ReduceOp>();
  return (reduce != nullptr && reduce->gives != ir::ReduceOp::Gives::kValue) ||
         node->Is<ir::SoftmaxOp>() || node->Is<ir::AttentionOp>() || node->Is<ir::SortOp>();
}

bool OnlySelects(Value node) {
  if (const auto* pool = node->As<ir::PoolOp>()) return pool->kind == ir::PoolOp::Kind::kMax;
  const auto* reduce = node->As<ir::ReduceOp>();
  return reduce != nullptr && reduce->gives == ir::ReduceOp::Gives::kValue &&
         (reduce->combine == ir::Combine::kMin || reduce->combine == ir::Combine::kMax);
}

Marks Trace(const ir::Graph& graph, Span<Value> schedule, const Rule& rule) {
  Marks marks = {std::vector<bool>(graph.node_count()), std::vector<bool>(graph.node_count())};
  for (auto next = schedule.rbegin(); next != schedule.rend(); ++next) {
    Value node = *next;
    const Formulas formulas = GetFormulas(*node);
    const bool has_marked_sums =
        MarkFormula(formulas.epilogue, marks.stored[node->id], rule, marks.stored);
    marks.sums[node->id] = has_marked_sums;
    const bool ranks = rule.marks_what_is_ranked && RanksItsOperand(node);
    const bool adds = TakesEpilogue(*node) && !OnlySelects(node);
    const bool passes_on =
        has_marked_sums && (!adds || (rule.crosses_sums && !RanksItsOperand(node)));
    MarkFormula(formulas.body, passes_on || ranks, rule, marks.stored);
    if (!passes_on && !(ranks && node->Is<ir::SortOp>())) continue;
    for (Value operand : formulas.operands) marks.stored[operand->id] = true;
  }
  return marks;
}

std::vector<bool> Either(std::vector<bool> a, const std::vector<bool>& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = a[i] || b[i];
  return a;
}

bool Always(const ExprNode& /*part*/, size_t /*operand*/) { return true; }

// Eight bits are coarser than any float, so quantization is not among these.
bool NeedsEveryBit(const ExprNode& part, size_t /*operand*/) {
  const bool gives_wide_integer =
      part.op == ExprOp::kCast && IsInteger(part.dtype) && Bits(part.dtype) > 8;
  return gives_wide_integer || part.op == ExprOp::kFetch || Truncates(part) || IsAngular(part);
}

bool PassesBits(const ExprNode& part, size_t /*operand*/) { return Bits(part.dtype) > 8; }

bool Discretizes(const ExprNode& part, size_t operand) {
  return NeedsEveryBit(part, operand) || part.op == ExprOp::kRound ||
         (part.op == ExprOp::kCast && IsInteger(part.dtype));
}

// Whether a whole number and one just beside it give different results. Rounding is not such.
bool StepsAtWholeNumbers(const ExprNode& part, size_t /*operand*/) {
  return IsComparison(part) || Truncates(part) || part.op == ExprOp::kRem ||
         (part.op == ExprOp::kCast && !IsFloat(part.dtype));
}

bool IsNotRounding(const ExprNode& part, size_t /*operand*/) {
  return part.op != ExprOp::kRound && part.op != ExprOp::kFetch;
}

bool IsEpsilon(double value) { return std::abs(value) < kLargestEpsilon; }

// Whether adding it moves a zero well away from 0.
bool IsOffset(const Expr& addend) {
  if (const std::optional<double> value = ir::ConstantValue(addend)) return !IsEpsilon(*value);
  if (addend->source == nullptr || !addend->source->is_constant) return false;
  const auto* constant = addend->source->As<ir::ConstantOp>();
  return constant == nullptr || constant->tensor.size() > kMostScannedElements ||
         !std::ranges::all_of(constant->tensor.ToDoubles(), IsEpsilon);
}

// Whether the result can be tiny because this operand is.
bool KeepsTiny(const ExprNode& part, size_t operand) {
  switch (part.op) {
    case ExprOp::kAdd:
    case ExprOp::kSub:
      return !IsOffset(part.operands[1 - operand]);
    case ExprOp::kMax:
      return ir::ConstantValue(part.operands[1 - operand]).value_or(0) < kLargestEpsilon;
    case ExprOp::kSelect:
    case ExprOp::kCheck:
      return operand > 0;
    case ExprOp::kDiv:
    case ExprOp::kPow:
      return operand == 0;
    case ExprOp::kNeg:
    case ExprOp::kAbs:
    case ExprOp::kMul:
    case ExprOp::kMin:
    case ExprOp::kSqrt:
    case ExprOp::kTanh:
    case ExprOp::kCast:
    case ExprOp::kNarrow:
      return true;
    default:
      return false;
  }
}

bool EnlargesTiny(const ExprNode& part, size_t operand) {
  if (part.op == ExprOp::kPow) {
    return operand == 0 && ir::ConstantValue(part.operands[1]).value_or(0) < 1;
  }
  return part.op == ExprOp::kLog || (part.op == ExprOp::kDiv && operand == 1);
}

// A value that a large constant factor brings back may lie below the smallest half.
bool ReadsTinyValues(const ExprNode& part, size_t operand) {
  if (EnlargesTiny(part, operand)) return true;
  if (part.op != ExprOp::kMul && part.op != ExprOp::kDiv) return false;
  const double other = ir::ConstantValue(part.operands[1 - operand]).value_or(1);
  return other != 0 && IsEpsilon(part.op == ExprOp::kDiv ? other : 1 / other);
}

// Noise may also be negative, which a root turns into NaN.
bool TellsZeroFromNoise(const ExprNode& part, size_t operand) {
  const bool compares_with_zero =
      IsComparison(part) && IsEpsilon(ir::ConstantValue(part.operands[1 - operand]).value_or(1));
  return compares_with_zero || EnlargesTiny(part, operand) || part.op == ExprOp::kSqrt ||
         (part.op == ExprOp::kCast && part.dtype == DType::kBool);
}

}  // namespace

std::vector<bool> FindSensitiveValues(const ir::Graph& graph, Span<Value> schedule) {
  return Either(Trace(graph, schedule, {Discretizes, Always, false, true}).stored,
                Trace(graph, schedule, {ReadsTinyValues, KeepsTiny}).stored);
}

std::vector<bool> FindWideSums(const ir::Graph& graph, Span<Value> schedule) {
  return Trace(graph, schedule, {NeedsEveryBit, PassesBits}).sums;
}

std::vector<bool> FindExactSums(const ir::Graph& graph, Span<Value> schedule) {
  return Either(Trace(graph, schedule, {StepsAtWholeNumbers, IsNotRounding}).sums,
                Trace(graph, schedule, {TellsZeroFromNoise, KeepsTiny, true}).sums);
}

}  // namespace onnxcl::passes
