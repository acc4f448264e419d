#include <algorithm>
#include <unordered_map>

#include "ops/reference/primitives.h"
#include "runtime/base/error.h"
#include "runtime/base/narrow_float.h"

namespace onnxcl::reference {
namespace {

using ir::ExprNode;
using ir::ExprOp;

constexpr int64_t kChunk = 256;

// Evaluates a formula one step at a time over a chunk of consecutive elements.
class ChunkEvaluator {
 public:
  ChunkEvaluator(const Call& call, const ir::Expr& formula, const Extents& extents,
                 Span<Number> results)
      : call_(call),
        extents_(extents),
        results_(results),
        size_(ElementCount(extents)),
        steps_(ir::PostOrder(formula)),
        next_position_(extents.size()) {
    const int64_t width = std::min(size_, kChunk);
    for (const ExprNode* step : steps_) values_[step].resize(width);
    coordinates_.assign(extents.size(), std::vector<int64_t>(width));
    positions_.resize(width);
  }

  // Empty after the last chunk.
  Span<Number> Next() {
    start_ += count_;
    count_ = std::min(size_ - start_, kChunk);
    if (count_ == 0) return {};
    AdvanceCoordinates();
    for (const ExprNode* step : steps_) Run(*step, absl::MakeSpan(values_[step].data(), count_));
    return {values_[steps_.back()].data(), static_cast<size_t>(count_)};
  }

  int64_t start() const { return start_; }

 private:
  void AdvanceCoordinates() {
    const int rank = static_cast<int>(extents_.size());
    for (int64_t i = 0; i < count_; ++i) {
      for (int axis = 0; axis < rank; ++axis) coordinates_[axis][i] = next_position_[axis];
      for (int axis = rank - 1; axis >= 0 && ++next_position_[axis] == extents_[axis]; --axis) {
        next_position_[axis] = 0;
      }
    }
  }

  const Number* Operand(const ExprNode& step, size_t index) {
    return values_[step.operands[index].get()].data();
  }

  void Run(const ExprNode& step, absl::Span<Number> out) {
    switch (step.op) {
      case ExprOp::kConstant:
        std::ranges::fill(out, IsFloat(step.dtype) ? Real(step.real) : Integer(step.integer));
        break;
      case ExprOp::kSize:
        std::ranges::fill(out,
                          Convert(Integer(step.size.In(call_.dims)), DType::kInt64, step.dtype));
        break;
      case ExprOp::kCoordinate:
        ONNXCL_ASSERT(step.index < coordinates_.size());
        for (int64_t i = 0; i < count_; ++i) out[i].integer = coordinates_[step.index][i];
        break;
      case ExprOp::kResult:
        ONNXCL_ASSERT(results_.size() == size_);
        std::copy_n(&results_[start_], count_, out.begin());
        break;
      case ExprOp::kRead:
        Read(call_.inputs[step.index], out);
        break;
      case ExprOp::kFetch:
        Fetch(step, call_.inputs[step.index], out);
        break;
      case ExprOp::kCast:
      case ExprOp::kNarrow:
        Cast(step, out);
        break;
      case ExprOp::kSelect:
      case ExprOp::kCheck:
        Choose(step, out);
        break;
      default:
        Apply(step.op, step.operands[0]->dtype, Operand(step, 0),
              Operand(step, step.operands.size() - 1), out);
    }
    Fit(step.dtype, out);
  }

  void Read(const Tensor& input, absl::Span<Number> out) {
    const Extents strides = BroadcastStrides(input.extents(), extents_.size());
    std::ranges::fill(positions_, 0);
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] == 0) continue;
      ONNXCL_ASSERT(input.extents()[axis + input.rank() - strides.size()] == extents_[axis]);
      for (int64_t i = 0; i < count_; ++i) positions_[i] += coordinates_[axis][i] * strides[axis];
    }
    Load(input, positions_.data(), out);
  }

  void Fetch(const ExprNode& step, const Tensor& input, absl::Span<Number> out) {
    if (input.size() == 0) FailOutOfRange();
    std::ranges::fill(positions_, 0);
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Number* coordinates = Operand(step, axis);
      const int64_t last = input.extents()[axis] - 1;
      const int64_t if_negative = step.operands[axis]->dtype == DType::kUInt64 ? last : 0;
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t at = coordinates[i].integer;
        positions_[i] = positions_[i] * (last + 1) + (at < 0 ? if_negative : std::min(at, last));
      }
    }
    Load(input, positions_.data(), out);
  }

  void Cast(const ExprNode& step, absl::Span<Number> out) {
    const Number* x = Operand(step, 0);
    if (step.op == ExprOp::kCast) {
      const DType from = step.operands[0]->dtype;
      for (int64_t i = 0; i < count_; ++i) out[i] = Convert(x[i], from, step.dtype);
      return;
    }
    const auto narrow = static_cast<DType>(step.index);
    for (int64_t i = 0; i < count_; ++i) {
      const uint32_t code = EncodeNarrowFloat(narrow, static_cast<float>(x[i].real));
      out[i].real = DecodeNarrowFloat(narrow, code);
    }
  }

  void Choose(const ExprNode& step, absl::Span<Number> out) {
    const Number* condition = Operand(step, 0);
    const Number* if_true = Operand(step, 1);
    const Number* if_false = step.op == ExprOp::kSelect ? Operand(step, 2) : nullptr;
    for (int64_t i = 0; i < count_; ++i) {
      if (condition[i].integer == 0 && if_false == nullptr) FailOutOfRange();
      out[i] = condition[i].integer != 0 ? if_true[i] : if_false[i];
    }
  }

  [[noreturn]] void FailOutOfRange() const {
    Fail(ErrorKind::kInvalidInput, ir::Describe(call_.node.origins), ": index out of range");
  }

  const Call& call_;
  const Extents& extents_;
  Span<Number> results_;
  int64_t size_;
  std::vector<const ExprNode*> steps_;
  std::unordered_map<const ExprNode*, Numbers> values_;
  int64_t start_ = 0;
  int64_t count_ = 0;
  Extents next_position_;
  std::vector<std::vector<int64_t>> coordinates_;
  std::vector<int64_t> positions_;
};

}  // namespace

Numbers EvaluateFormula(const Call& call, const ir::Expr& formula, const Extents& extents,
                        Span<Number> results) {
  Numbers numbers;
  numbers.reserve(ElementCount(extents));
  ChunkEvaluator evaluator(call, formula, extents, results);
  for (auto chunk = evaluator.Next(); !chunk.empty(); chunk = evaluator.Next()) {
    numbers.insert(numbers.end(), chunk.begin(), chunk.end());
  }
  return numbers;
}

Tensor EvaluateFormulaAs(DType dtype, const Call& call, const ir::Expr& formula,
                         Span<Number> results) {
  Tensor tensor(dtype, call.extents);
  ChunkEvaluator evaluator(call, formula, call.extents, results);
  for (auto chunk = evaluator.Next(); !chunk.empty(); chunk = evaluator.Next()) {
    Store(chunk, formula->dtype, tensor, evaluator.start());
  }
  return tensor;
}

}  // namespace onnxcl::reference
