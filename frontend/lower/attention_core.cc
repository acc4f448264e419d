#include "frontend/lower/attention_core.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/lower/common.h"

namespace onnxcl::frontend {

Value SplitHeads(Builder& builder, Value x, Dim heads) {
  RequireRank(x, 3, "an operand with its heads merged");
  ONNXCL_REQUIRE(heads > 0, "the number of heads must be positive");
  const Shape& shape = x->shape;
  return builder.SwapAxes(builder.Reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), 1, 2);
}

Value MergeHeads(Builder& builder, Value x) {
  const Shape& shape = x->shape;
  return builder.Reshape(builder.SwapAxes(x, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

AttentionBuilder::AttentionBuilder(Builder& builder, Value q, Value k, Value v)
    : builder_(builder), q_(q), k_(k), v_(v) {
  for (Value operand : {q, k, v}) RequireRank(operand, 4, "each of query, key and value");
  const Dim key_heads = k->shape[1];
  ONNXCL_REQUIRE(key_heads > 0 && q->shape[1] % key_heads == 0 && v->shape[1] == key_heads &&
                     k->shape[0] == q->shape[0] && v->shape[0] == q->shape[0],
                 "a query of ", FormatShape(q->shape), " does not fit a key of ",
                 FormatShape(k->shape), " and a value of ", FormatShape(v->shape));
  product_ = builder.MatMul(Grouped(q), builder.SwapAxes(Grouped(k), -1, -2));
}

Value AttentionBuilder::Grouped(Value x) const {
  const Dim key_heads = v_->shape[1];
  if (q_->shape[1] == key_heads) return x;
  const Shape& shape = x->shape;
  if (shape[1] == 1) return builder_.Unsqueeze(x, 1);
  return builder_.Reshape(x, {shape[0], key_heads, shape[1] / key_heads, shape[2], shape[3]});
}

Expr AttentionBuilder::ScaledProduct(float scale) const {
  if (scale != 0) return Read(product_) * scale;
  return Read(product_) * (1 / std::sqrt(static_cast<double>(q_->shape[3].Pin())));
}

Expr AttentionBuilder::ReadBroadcast(Value operand) const {
  operand = builder_.ToRank(operand, 4);
  ONNXCL_REQUIRE(operand->shape[1] == 1 || operand->shape[1] == q_->shape[1], "a mask or bias of ",
                 FormatShape(operand->shape), " does not fit ", q_->shape[1].actual(), " heads");
  for (const auto& [axis, wanted] :
       {std::pair(0, q_->shape[0]), {2, q_->shape[2]}, {3, k_->shape[2]}}) {
    const Dim extent = operand->shape[axis];
    ONNXCL_REQUIRE(Same(extent, 1) || extent == wanted || extent == 1, "a mask or bias of ",
                   FormatShape(operand->shape), " does not fit queries of ", FormatShape(q_->shape),
                   " and keys of ", FormatShape(k_->shape));
  }
  return Read(Grouped(operand));
}

Expr AttentionBuilder::Sees(const KeyRange& range) const {
  if (range.first.empty() && range.last.empty()) return ir::IntConstant(DType::kBool, 1);
  if (range.first.empty()) return key() <= range.last;
  if (range.last.empty()) return key() >= range.first;
  return (key() >= range.first) & (key() <= range.last);
}

Expr AttentionBuilder::Within(const KeyRange& range, const Expr& score) const {
  return Masked(Sees(range), score);
}

Shape AttentionBuilder::ShapeOf(const Expr& formula) const {
  Shape shape(product_->rank(), 1);
  for (const ir::ExprNode* part : ir::PostOrder(formula)) {
    if (part->op == ir::ExprOp::kRead) shape = ir::BroadcastShapes(shape, part->source->shape);
    if (part->op == ir::ExprOp::kCoordinate) shape[part->index] = product_->shape[part->index];
  }
  return shape;
}

Value AttentionBuilder::AnyKey(const Expr& holds) const {
  return builder_.Reduce(builder_.Map(DType::kBool, ShapeOf(holds), holds), ir::Combine::kMax,
                         {-1});
}

Value AttentionBuilder::Scores(const Expr& score) const {
  return builder_.Map(q_->dtype, product_->shape, score);
}

Value AttentionBuilder::Probabilities(const Expr& score, Value sinks) const {
  if (sinks == nullptr) return builder_.Softmax(Scores(score), {-1});
  Shape column = product_->shape;
  column.back() = 1;
  Value sink = builder_.Map(q_->dtype, column, ReadBroadcast(builder_.AlongAxis(sinks, 1, 4)));
  Value all = builder_.Softmax(builder_.Concat({Scores(score), sink}, -1), {-1});
  return builder_.SliceAxis(all, -1, 0, product_->shape.back());
}

Value AttentionBuilder::Attend(Value probabilities, Value has_key) const {
  return ByHead(ZeroWithoutKeys(builder_, builder_.MatMul(probabilities, Grouped(v_)), has_key));
}

Value AttentionBuilder::Attend(const Expr& score, const KeyRange& range, Value sinks,
                               Value has_key) const {
  const Expr own_score = ir::Transform(
      score, [&](const Expr& x) { return x->source == product_ ? ir::Result(x.dtype()) : Expr(); });
  const auto is_empty = [](const ir::ExprNode* x) { return x->source && x->source->empty(); };
  if (ComputeType(q_->dtype) != DType::kFloat32 || product_->is_constant || q_->empty() ||
      k_->empty() || v_->empty() || !ir::Contains(own_score, ir::ExprOp::kResult) ||
      std::ranges::any_of(ir::PostOrder(own_score), is_empty)) {
    return Attend(Probabilities(Within(range, score), sinks), has_key);
  }
  Value bounds = nullptr;
  if (!range.first.empty() || !range.last.empty()) {
    const Expr first = range.first.empty() ? ir::IntConstant(DType::kInt32, 0) : range.first;
    const Expr end = range.last.empty() ? ir::Size(k_->shape[2]) : range.last + 1;
    const Expr bound = Select(Equal(key(), 0), first, end);
    Shape shape = ShapeOf(bound);
    shape.back() = 2;
    bounds = builder_.Map(DType::kInt32, shape, bound);
  }
  if (sinks != nullptr) sinks = Grouped(builder_.AlongAxis(sinks, 1, 4));
  Value y = builder_.Attention(Grouped(q_), builder_.SwapAxes(Grouped(k_), -1, -2), Grouped(v_),
                               own_score, bounds, sinks);
  return ByHead(ZeroWithoutKeys(builder_, y, has_key));
}

Value AttentionBuilder::ByHead(Value x) const {
  return builder_.Reshape(x, {q_->shape[0], q_->shape[1], q_->shape[2], x->shape.back()});
}

Operands SplitOperands(Builder& builder, Value packed, Dim q_size, Dim k_size) {
  RequireRankAtLeast(packed, 1, "a packed operand");
  const Dim v_size = packed->shape.back() - q_size - k_size;
  return {builder.SliceAxis(packed, -1, 0, q_size), builder.SliceAxis(packed, -1, q_size, k_size),
          builder.SliceAxis(packed, -1, q_size + k_size, v_size)};
}

Value ZeroWithoutKeys(Builder& builder, Value x, Value has_key) {
  if (has_key == nullptr) return x;
  return builder.Map(x->dtype, x->shape, Select(Read(has_key), Read(x), 0));
}

Expr SoftCap(const Expr& score, float cap) { return cap > 0 ? Tanh(score / cap) * cap : score; }

Expr Masked(const Expr& visible, const Expr& score) {
  return Select(visible, score, -std::numeric_limits<double>::infinity());
}

Value Rotate(Builder& builder, Value x, const Rotation& rotation) {
  const Dim pairs = rotation.size / 2;
  ONNXCL_REQUIRE(pairs > 0 && pairs * 2 == rotation.size && rotation.size <= x->shape[3],
                 "cannot rotate ", rotation.size.actual(), " elements of a head of ",
                 x->shape[3].actual());
  ONNXCL_REQUIRE(rotation.cos->rank() >= 2 && rotation.cos->shape == rotation.sin->shape &&
                     rotation.cos->shape.back() >= pairs,
                 "the cosine and sine caches must be alike and cover ", pairs.actual(), " angles");
  const Expr element = ir::Coordinate(3);
  const Expr half = ir::Size(pairs);
  const Expr is_first = rotation.interleaved ? Equal(element & 1, 0) : element < half;
  std::vector<Expr> at = ir::Coordinates(4);
  at[3] = rotation.interleaved ? element ^ 1 : Select(is_first, element + half, element - half);
  std::vector<Expr> angle = rotation.token;
  angle.push_back(rotation.interleaved ? element / 2 : Min(element, at[3]));
  const Expr partner = Fetch(x, std::move(at));
  Expr turned = Read(x) * Fetch(rotation.cos, angle) +
                Select(is_first, -partner, partner) * Fetch(rotation.sin, angle);
  if (rotation.size != x->shape[3])
    turned = Select(element < ir::Size(rotation.size), turned, Read(x));
  return builder.Map(x->dtype, x->shape, turned);
}

}  // namespace onnxcl::frontend
