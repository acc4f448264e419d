#pragma once

#include <vector>

#include "frontend/lower/lowering_context.h"

namespace onnxcl::frontend {

// [batch, sequence, heads * size] to [batch, heads, sequence, size], and back.
Value SplitHeads(Builder& builder, Value x, Dim heads);
Value MergeHeads(Builder& builder, Value x);

// Any wider window sees as much, and positions plus or minus this fit an int32.
constexpr int64_t kWidestWindow = 1 << 30;

// The keys that a query sees, both ends included. An empty formula is no bound.
struct KeyRange {
  Expr first;
  Expr last;
};

// Attention over operands of [batch, heads, sequence, size], whole or in steps.
// Query heads that share a key head get an axis of their own, so that keys
// and values are broadcast instead of repeated.
class AttentionBuilder {
 public:
  AttentionBuilder(Builder& builder, Value q, Value k, Value v);

  // Pieces for the formula of a score. A scale of 0 stands for 1 / sqrt(size).
  Expr ScaledProduct(float scale) const;
  Expr batch() const { return ir::Coordinate(0); }
  Expr query() const { return ir::Coordinate(product_->rank() - 2); }
  Expr key() const { return ir::Coordinate(product_->rank() - 1); }
  // Reads a tensor that broadcasts to [batch, heads, queries, keys].
  Expr ReadBroadcast(Value operand) const;

  Expr Sees(const KeyRange& range) const;
  // Minus infinity outside the range.
  Expr Within(const KeyRange& range, const Expr& score) const;
  // Whether `holds`, a formula like a score's, is true for any key of the query.
  Value AnyKey(const Expr& holds) const;

  Value Scores(const Expr& score) const;
  // `sinks`, if given, are one more logit for each head, which no value answers to.
  Value Probabilities(const Expr& score, Value sinks = nullptr) const;
  // Gives [batch, heads, queries, size].
  // Queries get zeros where `has_key`, from AnyKey, is false.
  Value Attend(Value probabilities, Value has_key = nullptr) const;
  // The same as one primitive, where that is possible. The score is not yet Within the range.
  Value Attend(const Expr& score, const KeyRange& range, Value sinks = nullptr,
               Value has_key = nullptr) const;
  // Gives scores or probabilities as [batch, heads, queries, keys].
  Value ByHead(Value x) const;
  // The reverse.
  Value Grouped(Value x) const;

 private:
  // Only the axes along which a formula like a score's varies, which seldom include the heads.
  Shape ShapeOf(const Expr& formula) const;

  Builder& builder_;
  Value q_;
  Value k_;
  Value v_;
  Value product_;
};

struct Operands {
  Value q;
  Value k;
  Value v;
};
// Cuts the last axis in three.
Operands SplitOperands(Builder& builder, Value packed, Dim q_size, Dim k_size);

// `x`, or zeros where `has_key` is false. A null `has_key` is true.
Value ZeroWithoutKeys(Builder& builder, Value x, Value has_key);
Expr SoftCap(const Expr& score, float cap);
// The score where `visible`, else minus infinity.
Expr Masked(const Expr& visible, const Expr& score);

struct Rotation {
  // How many leading elements of each head turn.
  Dim size;
  bool interleaved;
  Value cos;
  Value sin;
  // The coordinates in those tables, all but the last, of the token being computed.
  std::vector<Expr> token;
};

// Rotary embedding along the last axis of a tensor of rank 4.
Value Rotate(Builder& builder, Value x, const Rotation& rotation);

}  // namespace onnxcl::frontend
