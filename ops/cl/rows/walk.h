#pragma once

#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {

// How a kernel of include/row_reduction.cl walks its source.
struct Walk {
  Axes kept;
  Axes reduced;
  Dim rows;
  Dim length;
  bool along_row = true;
  int width = 1;
  int lanes = 1;
  int group_size = 1;
  bool subgroups = false;

  bool whole() const { return (along_row ? length : rows).IsMultipleOf(width); }
  Dim groups() const { return CeilDiv(rows, group_size / lanes * (along_row ? 1 : width)); }
  Dim steps() const { return CeilDiv(length, lanes * (along_row ? width : 1)); }
  Access access(const Shape& domain) const;
  Choice choice(const char* variant) const;
};

// The default, one element at a time and without subgroups.
Walk ScalarWalk(const EmitContext& context, const RowSource& source);
// The default in vectors.
Walk VectorWalk(const EmitContext& context, const RowSource& source);
// The same for every size, so that small reductions and those that run once share programs.
Walk PlainWalk(const EmitContext& context, const RowSource& source);
// VectorWalk, unless --variant or a tuning result names another.
Walk ChooseWalk(const EmitContext& context, const char* variant, const RowSource& source);

}  // namespace onnxcl::ops
