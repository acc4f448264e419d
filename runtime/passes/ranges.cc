#include "runtime/passes/ranges.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "runtime/passes/formulas.h"

namespace onnxcl::passes {
namespace {

using ir::Expr;
using ir::ExprNode;
using ir::ExprOp;
using ir::Value;

// About half of the largest float16.
constexpr double kLarge = 3e4;
// Larger constants are weights, which are not read here.
constexpr int64_t kMostScannedElements = 4096;

// kUnlessBounded comes from an operation that a Select or Min may keep small, as in ELU.
enum class Magnitude { kModest, kUnlessBounded, kLarge };

bool IsLarge(double value) { return std::isfinite(value) && std::abs(value) > kLarge; }
Magnitude LargeIf(bool is_large) { return is_large ? Magnitude::kLarge : Magnitude::kModest; }

class FormulaRange {
 public:
  FormulaRange(const std::vector<bool>& is_large, bool result_is_large)
      : is_large_(is_large), result_is_large_(result_is_large) {}

  bool MayBeLarge(const Expr& formula) {
    for (const ExprNode* part : ir::PostOrder(formula)) magnitudes_[part] = Judge(*part);
    return Of(formula) != Magnitude::kModest;
  }

 private:
  Magnitude Of(const Expr& x) { return magnitudes_[x.get()]; }

  Magnitude Largest(Span<Expr> operands) {
    Magnitude largest = Magnitude::kModest;
    for (const Expr& operand : operands) largest = std::max(largest, Of(operand));
    return largest;
  }

  // The constants in Min and Max are limits, often the largest float.
  Magnitude LargestVariable(Span<Expr> operands) {
    Magnitude largest = Magnitude::kModest;
    for (const Expr& operand : operands) {
      if (operand->op != ExprOp::kConstant) largest = std::max(largest, Of(operand));
    }
    return largest;
  }

  Magnitude Judge(const ExprNode& part) {
    if (!IsFloat(part.dtype)) return LargeIf(Bits(part.dtype) > 8);
    const Span<Expr> operands = part.operands;
    switch (part.op) {
      case ExprOp::kConstant:
        return LargeIf(IsLarge(part.real));
      case ExprOp::kResult:
        return LargeIf(result_is_large_);
      case ExprOp::kRead:
      case ExprOp::kFetch:
        return LargeIf(is_large_[part.source->id]);
      case ExprOp::kExp:
      case ExprOp::kSinh:
      case ExprOp::kCosh:
      case ExprOp::kPow:
        return Magnitude::kUnlessBounded;
      case ExprOp::kMul:
        if (operands[0].get() != operands[1].get()) return Largest(operands);
        return std::max(Magnitude::kUnlessBounded, Largest(operands));
      case ExprOp::kDiv:
        return Of(operands[0]);
      case ExprOp::kSelect:
        return LargeIf(Largest(operands) == Magnitude::kLarge);
      case ExprOp::kMin:
        return LargeIf(LargestVariable(operands) == Magnitude::kLarge);
      case ExprOp::kMax:
        return LargestVariable(operands);
      default:
        // Roots, logarithms and bounded functions bring any float32 within range.
        if (part.op >= ExprOp::kSqrt && part.op <= ExprOp::kErf) return Magnitude::kModest;
        return Largest(operands);
    }
  }

  const std::vector<bool>& is_large_;
  bool result_is_large_;
  std::unordered_map<const ExprNode*, Magnitude> magnitudes_;
};

bool HasLargeElement(const Tensor& tensor) {
  if (!IsFloat(tensor.dtype()) || tensor.size() > kMostScannedElements) return false;
  return std::ranges::any_of(tensor.ToDoubles(), IsLarge);
}

bool Accumulates(Value node) {
  if (const auto* pool = node->As<ir::PoolOp>()) return pool->kind == ir::PoolOp::Kind::kSum;
  const auto* reduce = node->As<ir::ReduceOp>();
  if (reduce == nullptr) return node->Is<ir::PrefixOp>();
  return reduce->combine == ir::Combine::kSum || reduce->combine == ir::Combine::kProduct;
}

// A sum that is divided is taken for a mean.
bool DividesResult(const Expr& epilogue) {
  return std::ranges::any_of(ir::PostOrder(epilogue), [](const ExprNode* part) {
    return part->op == ExprOp::kDiv && part->operands[0]->op == ExprOp::kResult;
  });
}

bool MayBeLarge(Value node, const std::vector<bool>& is_large, bool products_fit) {
  if (const auto* constant = node->As<ir::ConstantOp>()) return HasLargeElement(constant->tensor);
  const Formulas formulas = GetFormulas(*node);
  bool result = std::ranges::any_of(formulas.operands, [&](Value x) { return is_large[x->id]; });
  if (node->Is<ir::MapOp>() || node->Is<ir::ReduceOp>() || node->Is<ir::AppendOp>()) {
    result = FormulaRange(is_large, false).MayBeLarge(formulas.body);
  }
  if (node->Is<ir::ConvOp>() || node->Is<ir::MatMulOp>() || node->Is<ir::AttentionOp>()) {
    result &= !products_fit;
  }
  result |= Accumulates(node) && !DividesResult(formulas.epilogue);
  if (formulas.epilogue.empty()) return result;
  return FormulaRange(is_large, result).MayBeLarge(formulas.epilogue);
}

// Well inside the normal halves, since some devices flush the others to 0.
bool IsOrdinaryHalf(double value) {
  return value == 0 || (std::abs(value) >= 0x1p-10 && std::abs(value) <= 0x1p10);
}

bool CannotEnlarge(const Expr& factor) {
  return std::abs(ir::ConstantValue(factor).value_or(2)) <= 1;
}

}  // namespace

bool SuitsHalfArithmetic(const Expr& formula) {
  // Parts that may be far larger than anything read.
  std::unordered_set<const ExprNode*> enlarged;
  for (const ExprNode* part : ir::PostOrder(formula)) {
    if (part->dtype != DType::kFloat32) return false;
    const bool inherits = std::ranges::any_of(
        part->operands, [&](const Expr& operand) { return enlarged.contains(operand.get()); });
    if (inherits) enlarged.insert(part);
    switch (part->op) {
      case ExprOp::kConstant:
        if (!IsOrdinaryHalf(part->real)) return false;
        break;
      case ExprOp::kRead:
        if (part->source->dtype != DType::kFloat16) return false;
        break;
      case ExprOp::kMul:
        if (inherits) return false;
        if (std::ranges::none_of(part->operands, CannotEnlarge)) enlarged.insert(part);
        break;
      case ExprOp::kAdd:
      case ExprOp::kSub:
        // Two large terms may cancel.
        if (enlarged.contains(part->operands[0].get()) &&
            enlarged.contains(part->operands[1].get())) {
          return false;
        }
        break;
      case ExprOp::kNeg:
      case ExprOp::kAbs:
      case ExprOp::kMin:
      case ExprOp::kMax:
        break;
      default:
        return false;
    }
  }
  return IsCheap(Measure(formula));
}

std::vector<bool> FindLargeValues(const ir::Graph& graph, Span<Value> schedule, bool products_fit) {
  std::vector<bool> is_large(graph.node_count());
  for (Value node : schedule) is_large[node->id] = MayBeLarge(node, is_large, products_fit);
  return is_large;
}

}  // namespace onnxcl::passes
