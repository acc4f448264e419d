#pragma once

#include "runtime/ir/builder.h"

// Making and undoing AppendOp. Where `past` is not a graph input, and so can never be updated in
// place, these give what ExpandAppend would.
namespace onnxcl::ir {

// `past` followed by `added` along `axis`.
Value Append(Builder& builder, Value past, Value added, int axis);

// A cache with `extent` entries along op.axis, which is not 0, in which each batch item has `added`
// from its element of `starts` on. `past` may be null. Null `starts` are 0. The caller checks that
// the entries fit.
Value AppendAt(Builder& builder, Value past, Value added, Value starts, Dim extent, AppendOp op);

// The same tensor from a Concat or a Map, which copy the past. For a node that is not yet fused.
Value ExpandAppend(Builder& builder, const Node& node);

// These operands of an Append are null if it lacks them.
Value PastOf(const Node& node);
Value StartsOf(const Node& node);

}  // namespace onnxcl::ir
