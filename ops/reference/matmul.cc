#include <algorithm>
#include <cmath>

#include "ops/reference/primitives.h"

namespace onnxcl::reference {
namespace {

Array ToArray(const Tensor& x) { return {ComputeType(x.dtype()), x.extents(), LoadAll(x)}; }

void AddScaledRow(Number factor, const Number* row, bool is_float, absl::Span<Number> sums) {
  if (is_float) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i].real += factor.real * row[i].real;
    return;
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    const uint64_t product = static_cast<uint64_t>(factor.integer) * row[i].integer;
    sums[i].integer = static_cast<int64_t>(product + sums[i].integer);
  }
}

// Where each of the operand's matrices starts, for every matrix of the result.
std::vector<int64_t> MatrixStarts(const Array& operand, const Extents& result) {
  return Positions(Span<int64_t>(result).first(result.size() - 2),
                   BroadcastStrides(operand.extents, result.size()));
}

Numbers Multiply(const Array& a, const Array& b, const Extents& extents) {
  const int64_t rows = extents[extents.size() - 2];
  const int64_t columns = extents.back();
  const int64_t depth = a.extents.back();
  const std::vector<int64_t> a_starts = MatrixStarts(a, extents);
  const std::vector<int64_t> b_starts = MatrixStarts(b, extents);
  const bool is_float = IsFloat(a.dtype);
  Numbers result(ElementCount(extents), is_float ? Real(0) : Integer(0));
  Number* sums = result.data();
  for (size_t matrix = 0; matrix < a_starts.size(); ++matrix) {
    for (int64_t row = 0; row < rows; ++row, sums += columns) {
      for (int64_t k = 0; k < depth; ++k) {
        AddScaledRow(a.numbers[a_starts[matrix] + row * depth + k],
                     &b.numbers[b_starts[matrix] + k * columns], is_float,
                     absl::MakeSpan(sums, columns));
      }
    }
  }
  return result;
}

Array ExpandBlocks(const Tensor& codes, const Tensor& scale, const Tensor& zero, int64_t block) {
  const int64_t columns = codes.extents().back();
  Array weights = {DType::kFloat64, codes.extents(), Numbers(codes.size())};
  for (int64_t i = 0; i < codes.size(); ++i) {
    const int64_t parameter = i / columns / block * columns + i % columns;
    weights.numbers[i].real =
        (codes.GetDouble(i) - zero.GetDouble(parameter)) * scale.GetDouble(parameter);
  }
  return weights;
}

}  // namespace

Array Centered(const Tensor& x, const Tensor& zero) {
  Array result = {DType::kFloat64, x.extents(), Numbers(x.size())};
  const auto zeros = Positions(x.extents(), BroadcastStrides(zero.extents(), x.rank()));
  for (int64_t i = 0; i < x.size(); ++i) {
    result.numbers[i].real = x.GetDouble(i) - zero.GetDouble(zeros[i]);
  }
  return result;
}

void RealsToIntegers(Numbers& numbers) {
  for (Number& number : numbers) number = Integer(static_cast<int64_t>(number.real));
}

Numbers Compute(const Call& call, const ir::MatMulOp& op) {
  const Span<Tensor> in = call.inputs;
  if (op.form == ir::MatMulOp::Form::kPlain) {
    return Multiply(ToArray(in[0]), ToArray(in[1]), call.extents);
  }
  if (op.form == ir::MatMulOp::Form::kBlockQuantized) {
    return Multiply(ToArray(in[0]), ExpandBlocks(in[1], in[2], in[3], op.block), call.extents);
  }
  Numbers sums = Multiply(Centered(in[0], in[2]), Centered(in[1], in[3]), call.extents);
  RealsToIntegers(sums);
  return sums;
}

Numbers Compute(const Call& call, const ir::AttentionOp& op) {
  Array scores = {DType::kFloat64, call.extents, {}};
  scores.extents.back() = call.inputs[1].extents().back();
  scores.numbers = Multiply(ToArray(call.inputs[0]), ToArray(call.inputs[1]), scores.extents);
  if (!call.node.prologue.empty()) {
    scores.numbers = EvaluateFormula(call, call.node.prologue, scores.extents, scores.numbers);
  }
  const int64_t keys = scores.extents.back();
  const auto for_each_query = [&](const Tensor& operand) {
    return Positions(Span<int64_t>(scores.extents).first(scores.extents.size() - 1),
                     BroadcastStrides(operand.extents(), scores.extents.size()));
  };
  // One more key for each query: the sink, or one that counts for nothing.
  Array all = {DType::kFloat64, {static_cast<int64_t>(scores.numbers.size()) / keys, keys + 1}, {}};
  all.numbers.assign(ElementCount(all.extents), Real(-INFINITY));
  const Tensor& range = call.inputs[op.has_range ? 3 : 0];
  const Tensor& sink = call.inputs[op.has_sink ? op.operand_count() - 1 : 0];
  const std::vector<int64_t> ranges = for_each_query(range);
  const std::vector<int64_t> sinks = for_each_query(sink);
  for (int64_t query = 0; query < all.extents[0]; ++query) {
    const int64_t first = op.has_range ? std::max<int64_t>(range.GetInt(ranges[query]), 0) : 0;
    const int64_t end = op.has_range ? std::min(range.GetInt(ranges[query] + 1), keys) : keys;
    Number* row = &all.numbers[query * (keys + 1)];
    for (int64_t key = first; key < end; ++key) row[key] = scores.numbers[query * keys + key];
    if (op.has_sink) row[keys] = Real(sink.GetDouble(sinks[query]));
  }
  SoftmaxInPlace(all, {.axes = {1}});
  for (size_t i = 0; i < scores.numbers.size(); ++i) scores.numbers[i] = all.numbers[i + i / keys];
  if (op.nan_is_zero) {
    std::ranges::replace_if(
        scores.numbers, [](Number score) { return std::isnan(score.real); }, Real(0));
  }
  return Multiply(scores, ToArray(call.inputs[2]), call.extents);
}

}  // namespace onnxcl::reference
