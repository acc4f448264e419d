#include "runtime/passes/split_tables.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;

// Parts of packed types then start on a byte, and those of products on a tile.
constexpr int64_t kRowMultiple = 128;
// A part's weight id has its first row above the whole's id.
constexpr int kIdBits = 28;

// A constant seen through views that leave its rows whole.
struct Table {
  const Tensor* tensor;
  // Where the rows lie in the view.
  int axis;
};

std::optional<Table> TableUnder(Value value) {
  if (const auto* constant = value->As<ir::ConstantOp>()) {
    return value->rank() > 0 ? std::optional(Table{&constant->tensor, 0}) : std::nullopt;
  }
  if (!value->is_view() || !value->is_constant) return std::nullopt;
  Value source = value->inputs[0];
  std::optional<Table> table = TableUnder(source);
  if (!table) return std::nullopt;
  if (const auto* transpose = value->As<ir::TransposeOp>()) {
    const std::vector<int>& order = transpose->permutation;
    table->axis = static_cast<int>(std::ranges::find(order, table->axis) - order.begin());
    return table;
  }
  if (const auto* slice = value->As<ir::SliceOp>()) {
    const bool keeps_rows = Same(value->shape[table->axis], source->shape[table->axis]) &&
                            slice->steps[table->axis] == 1;
    return keeps_rows ? table : std::nullopt;
  }
  // Only the unit axes that a product adds in front.
  const int added = value->rank() - source->rank();
  table->axis += added;
  const bool adds_axes = value->Is<ir::ReshapeOp>() && added > 0 &&
                         SameShape(Span<Dim>(value->shape).subspan(added), source->shape);
  return adds_axes ? table : std::nullopt;
}

// The view for some of its table's rows, over a constant of only those.
Value PartOf(Builder& builder, Value value, int64_t first, int64_t count) {
  if (const auto* constant = value->As<ir::ConstantOp>()) {
    const auto whole = std::make_shared<Tensor>(constant->tensor);
    Extents extents = whole->extents();
    const int64_t skipped = ByteSize(whole->dtype(), whole->size() / extents[0] * first);
    extents[0] = count;
    Tensor part = (whole->is_mapped() ? Tensor::Mapped : Tensor::Borrow)(
        whole->dtype(), extents, whole->data() + skipped, whole);
    if (whole->weight_id() != 0) part.set_weight_id(whole->weight_id() + (first << kIdBits));
    return builder.Constant(std::move(part));
  }
  ir::Node view = *value;
  view.name.clear();
  view.shape[TableUnder(value)->axis] = count;
  view.inputs = {PartOf(builder, value->inputs[0], first, count)};
  return builder.graph().Add(std::move(view));
}

class Splitter {
 public:
  explicit Splitter(int64_t most_bytes) : most_bytes_(most_bytes) {}

  Value operator()(Builder& builder, Value node) const {
    if (std::ranges::none_of(node->inputs, [&](Value x) { return PartRows(x) > 0; }))
      return nullptr;
    if (node->Is<ir::MapOp>()) return SplitLookups(builder, node);
    return node->Is<ir::MatMulOp>() ? SplitProduct(builder, node) : nullptr;
  }

 private:
  // 0 unless the value is a table that must be cut, and can be.
  int64_t PartRows(Value value) const {
    const std::optional<Table> table = TableUnder(value);
    if (!table || table->tensor->byte_size() <= most_bytes_) return 0;
    // Half the limit leaves room for the padding of a packed copy.
    const int64_t parts = table->tensor->byte_size() / (most_bytes_ / 2) + 1;
    const int64_t rows = table->tensor->extents()[0];
    const int64_t part_rows = RoundUp(CeilDiv(rows, parts), kRowMultiple).actual();
    return part_rows < rows ? part_rows : 0;
  }

  // A fetch clamps its coordinates, so each part may be asked for any row.
  Value SplitLookups(Builder& builder, Value map) const {
    const Expr formula = ir::Transform(MapFormula(map), [&](const Expr& x) -> Expr {
      const int64_t step = x->op == ir::ExprOp::kFetch ? PartRows(x->source) : 0;
      if (step == 0) return {};
      const int axis = TableUnder(x->source)->axis;
      const int64_t rows = x->source->shape[axis].actual();
      const Expr row = ir::Cast(x->operands[axis], DType::kInt64);
      Expr element;
      for (int64_t first = 0; first < rows; first += step) {
        std::vector<Expr> at = x->operands;
        at[axis] = row - first;
        const Expr own =
            ir::Fetch(PartOf(builder, x->source, first, std::min(step, rows - first)), at);
        element = first == 0 ? own : ir::Select(row < first, element, own);
      }
      return element;
    });
    return builder.Map(map->dtype, map->shape, formula);
  }

  Value SplitProduct(Builder& builder, Value product) const {
    Value a = product->inputs[0];
    Value b = product->inputs[1];
    const int64_t step = PartRows(b);
    if (step == 0) return nullptr;
    const int axis = TableUnder(b)->axis;
    const bool by_columns = axis == b->rank() - 1;
    const bool is_plain = product->As<ir::MatMulOp>()->form == ir::MatMulOp::Form::kPlain;
    if (!by_columns && (axis != b->rank() - 2 || !is_plain)) return nullptr;
    std::vector<Value> parts;
    Expr sum;
    const int64_t rows = b->shape[axis].actual();
    for (int64_t first = 0; first < rows; first += step) {
      const int64_t count = std::min(step, rows - first);
      if (!by_columns) {
        const Expr term = ir::Read(builder.MatMul(builder.SliceAxis(a, -1, first, count),
                                                  PartOf(builder, b, first, count)));
        sum = first == 0 ? term : sum + term;
        continue;
      }
      ir::Node part = *product;
      part.name.clear();
      part.shape.back() = count;
      part.inputs[1] = PartOf(builder, b, first, count);
      // Scales and zero points, but for the zero point of an integer product's left operand.
      for (Value& parameter : absl::MakeSpan(part.inputs).subspan(2)) {
        if (!Same(parameter->shape.back(), rows)) continue;
        parameter = builder.SliceAxis(parameter, -1, first, count);
      }
      parts.push_back(builder.graph().Add(std::move(part)));
    }
    return by_columns ? builder.Concat(parts, -1) : builder.Map(product->dtype, sum);
  }

  int64_t most_bytes_;
};

}  // namespace

void SplitLargeTables(ir::Graph& graph, int64_t most_bytes) {
  ir::Rewrite(graph, Splitter(most_bytes));
}

}  // namespace onnxcl::passes
