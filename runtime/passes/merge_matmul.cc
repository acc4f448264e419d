// Merges projections of one tensor, such as Q, K and V, into one MatMul whose result is sliced.

#include <algorithm>
#include <unordered_map>

#include "runtime/ir/rewrite.h"
#include "runtime/ir/uniform.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::ExprOp;
using ir::Value;

using ReaderLists = std::vector<std::vector<Value>>;

constexpr size_t kMostMerged = 4;
// The last operand of a block-quantized MatMul.
constexpr int kZeroPoints = 3;
// The merged weights must stay well within any device's allocation limit.
constexpr int64_t kMostWeightBytes = int64_t{1} << 25;

struct Projection {
  Value matmul;
  // Null if there is none.
  Value bias;
  // The MatMul, or the addition of its bias.
  Value result;
};

// The vector that `reader` adds to the rows of `matmul`, or null.
Value BiasOf(Value reader, Value matmul) {
  if (reader == nullptr || reader->inputs.size() != 2 || reader->dtype != matmul->dtype) {
    return nullptr;
  }
  const ir::Expr sum = MapFormula(reader);
  if (sum.empty() || sum->op != ExprOp::kAdd || !Fills(matmul, reader->shape)) return nullptr;
  const auto is_read = [](const ir::Expr& x) { return x->op == ExprOp::kRead; };
  if (!std::ranges::all_of(sum->operands, is_read)) return nullptr;
  Value bias = reader->inputs[reader->inputs[0] == matmul ? 1 : 0];
  const Dim columns = matmul->shape.back();
  const bool is_row =
      bias->rank() > 0 && Same(bias->shape.back(), columns) && Same(bias->size(), columns);
  return bias->is_constant && bias->dtype == matmul->dtype && is_row ? bias : nullptr;
}

// A slice takes no epilogue and needs a copy to become an output, so merging would gain nothing.
bool NeedsOwnKernel(Value value, const ReaderLists& readers) {
  while (readers[value->id].size() == 1) {
    Value reader = readers[value->id].front();
    if (reader == nullptr) return true;
    // A rotation, which fetches, could not be an epilogue anyway.
    if (reader->Is<ir::MapOp>()) return CountAccesses(MapFormula(reader), value).fetches == 0;
    if (!reader->is_view()) return false;
    value = reader;
  }
  return false;
}

std::optional<Projection> AsProjection(Value node, Value x, const ReaderLists& readers) {
  const auto* matmul = node == nullptr ? nullptr : node->As<ir::MatMulOp>();
  if (matmul == nullptr || matmul->form == ir::MatMulOp::Form::kInteger) return std::nullopt;
  Value weights = node->inputs[1];
  const auto is_constant = [](Value operand) { return operand->is_constant; };
  if (node->inputs[0] != x || weights->uses != 1 ||
      !std::ranges::all_of(Span<Value>(node->inputs).subspan(1), is_constant)) {
    return std::nullopt;
  }
  const Dim matrix_size = Product(Span<Dim>(weights->shape).last(2));
  const bool is_plain = matmul->form == ir::MatMulOp::Form::kPlain;
  if (!Same(weights->size(), matrix_size) || (is_plain && weights->dtype != x->dtype))
    return std::nullopt;
  if (ByteSize(weights->dtype, matrix_size.nominal()) > kMostWeightBytes) return std::nullopt;
  Value reader = readers[node->id].front();
  Value bias = node->uses == 1 ? BiasOf(reader, node) : nullptr;
  Value result = bias != nullptr ? reader : node;
  if (NeedsOwnKernel(result, readers)) return std::nullopt;
  return Projection{node, bias, result};
}

// Whether the weights are of one form.
bool AreAlike(const Projection& a, const Projection& b) {
  const auto has_type = [](Value x, Value y) { return x->dtype == y->dtype; };
  return a.matmul->As<ir::MatMulOp>()->block == b.matmul->As<ir::MatMulOp>()->block &&
         std::ranges::equal(a.matmul->inputs, b.matmul->inputs, has_type);
}

// One operand of each block-quantized projection, side by side. They are joined column by column,
// as models store them.
Value JoinBlocks(Builder& builder, Span<Projection> group, int operand) {
  Value first = group[0].matmul->inputs[operand];
  std::optional<double> number = operand == kZeroPoints ? ir::UniformNumber(*first) : std::nullopt;
  std::vector<Value> parts;
  for (const Projection& projection : group) {
    Value part = projection.matmul->inputs[operand];
    if (number && ir::UniformNumber(*part) != number) number.reset();
    parts.push_back(builder.SwapAxes(part, -1, -2));
  }
  if (number) return builder.Scalar(DType::kFloat32, *number);
  Value joined = builder.SwapAxes(builder.Concat(parts, -2), -1, -2);
  return builder.Reshape(joined, {joined->shape.end()[-2], joined->shape.back()});
}

Value MergedProduct(Builder& builder, Span<Projection> group) {
  Value x = group[0].matmul->inputs[0];
  const ir::MatMulOp& op = *group[0].matmul->As<ir::MatMulOp>();
  std::vector<Value> operands;
  if (op.form == ir::MatMulOp::Form::kPlain) {
    for (const Projection& projection : group) operands.push_back(projection.matmul->inputs[1]);
    return builder.MatMul(x, builder.Concat(operands, -1));
  }
  for (int i = 1; i <= kZeroPoints; ++i) operands.push_back(JoinBlocks(builder, group, i));
  return builder.BlockQuantizedMatMul(x, operands[0], operands[1], operands[2], op.block);
}

Value Merge(Builder& builder, Span<Projection> group) {
  ir::Origins origins;
  std::vector<Value> biases;
  for (const auto& [matmul, bias, result] : group) {
    ir::MergeOrigins(origins, matmul->origins);
    ir::MergeOrigins(origins, result->origins);
    const Shape row = {matmul->shape.back()};
    biases.push_back(bias != nullptr ? builder.Reshape(bias, row)
                                     : builder.Full(matmul->dtype, row, 0));
  }
  builder.set_origins(origins);
  Value merged = MergedProduct(builder, group);
  const auto has_bias = [](const Projection& projection) { return projection.bias != nullptr; };
  if (std::ranges::none_of(group, has_bias)) return merged;
  return builder.Map(merged->dtype, ir::Read(merged) + ir::Read(builder.Concat(biases, 0)));
}

// Turns each result into a slice in place, since one projection may feed the next group.
void ReplaceWithSlices(Value merged, Span<Projection> group) {
  std::vector<Dim> starts(merged->rank(), 0);
  for (const Projection& projection : group) {
    ir::Node& result = *projection.result;
    result.op = ir::SliceOp{starts, std::vector<int64_t>(starts.size(), 1)};
    result.inputs = {merged};
    starts.back() += result.shape.back();
  }
}

}  // namespace

void MergeMatMuls(ir::Graph& graph) {
  const std::vector<Value> schedule = graph.Schedule();
  const ReaderLists readers = FindReaders(graph, schedule);
  Builder builder(graph);
  for (Value x : schedule) {
    if (x->is_constant || x->uses < 2) continue;
    std::vector<Projection> projections;
    for (Value reader : readers[x->id]) {
      if (const auto projection = AsProjection(reader, x, readers)) {
        projections.push_back(*projection);
      }
    }
    // The model's own order, so that every layer is sliced alike.
    std::ranges::sort(projections, {}, [](const Projection& p) { return p.matmul->id; });
    while (!projections.empty()) {
      std::vector<Projection> group;
      std::vector<Projection> others;
      for (const Projection& projection : projections) {
        const bool joins = group.size() < kMostMerged && AreAlike(projection, projections.front());
        (joins ? group : others).push_back(projection);
      }
      if (group.size() > 1) ReplaceWithSlices(Merge(builder, group), group);
      projections = std::move(others);
    }
  }
}

}  // namespace onnxcl::passes
