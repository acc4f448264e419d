// Merges projections of one tensor, such as Q, K and V, into one MatMul whose result is sliced.

#include <algorithm>
#include <unordered_map>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::ExprOp;
using ir::Value;

using ReaderLists = std::vector<std::vector<Value>>;

constexpr size_t kMostMerged = 4;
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
    value = readers[value->id].front();
    if (value == nullptr || value->Is<ir::MapOp>()) return true;
    if (!value->is_view()) return false;
  }
  return false;
}

std::optional<Projection> AsProjection(Value node, Value x, const ReaderLists& readers) {
  const auto* matmul = node == nullptr ? nullptr : node->As<ir::MatMulOp>();
  if (matmul == nullptr || matmul->form != ir::MatMulOp::Form::kPlain) return std::nullopt;
  Value weights = node->inputs[1];
  if (node->inputs[0] != x || !weights->is_constant || weights->uses != 1) return std::nullopt;
  const Dim matrix_size = Product(Span<Dim>(weights->shape).last(2));
  if (!Same(weights->size(), matrix_size) || weights->dtype != x->dtype) return std::nullopt;
  if (ByteSize(weights->dtype, matrix_size.nominal()) > kMostWeightBytes) return std::nullopt;
  Value reader = readers[node->id].front();
  Value bias = node->uses == 1 ? BiasOf(reader, node) : nullptr;
  Value result = bias != nullptr ? reader : node;
  if (NeedsOwnKernel(result, readers)) return std::nullopt;
  return Projection{node, bias, result};
}

Value Merge(Builder& builder, Span<Projection> group) {
  ir::Origins origins;
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const auto& [matmul, bias, result] : group) {
    ir::MergeOrigins(origins, matmul->origins);
    ir::MergeOrigins(origins, result->origins);
    const Shape row = {matmul->shape.back()};
    weights.push_back(matmul->inputs[1]);
    biases.push_back(bias != nullptr ? builder.Reshape(bias, row)
                                     : builder.Full(matmul->dtype, row, 0));
  }
  builder.set_origins(origins);
  Value merged = builder.MatMul(group[0].matmul->inputs[0], builder.Concat(weights, -1));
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
    for (size_t first = 0; first + 1 < projections.size(); first += kMostMerged) {
      const Span<Projection> group = Span<Projection>(projections).subspan(first, kMostMerged);
      ReplaceWithSlices(Merge(builder, group), group);
    }
  }
}

}  // namespace onnxcl::passes
