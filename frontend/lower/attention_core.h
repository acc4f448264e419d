#pragma once

#include <vector>

#include "frontend/lower/lowering_context.h"

namespace onnxcl::frontend {

// [batch, sequence, heads * size] to [batch, heads, sequence, size], and back.
Value SplitHeads(Builder& builder, Value x, Dim heads);
Value MergeHeads(Builder& builder, Value x);

// The steps of attention over operands of [batch, heads, sequence, size], in the form that the
// fusion pass recognises. Query heads that share a key head get an axis of their own, so that keys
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

  Value Scores(const Expr& score) const;
  Value Probabilities(const Expr& score) const;
  // Gives [batch, heads, queries, size].
  Value Attend(Value probabilities) const;
  // Gives scores or probabilities as [batch, heads, queries, keys].
  Value ByHead(Value x) const;

 private:
  Value Grouped(Value x) const;

  Builder& builder_;
  Value q_;
  Value v_;
  Value product_;
};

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
