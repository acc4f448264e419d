#pragma once

#include "ops/cl/emit_context.h"

// Operators that combine the elements of rows.
namespace onnxcl::ops {

// A formula's domain, seen as rows that run along `axes`.
struct RowSource {
  Formula formula;
  Shape domain;
  Axes axes;
};

// What a Reduce, Softmax or Norm reads.
RowSource SourceOf(const Site& site, const Axes& axes);

// `output` has extent 1 on the source's axes.
void EmitReduction(const EmitContext& context, const RowSource& source, ir::Combine combine,
                   const Formula& epilogue, const Operand& output);
void EmitSoftmax(const EmitContext& context, const RowSource& source, bool log,
                 const Formula& epilogue, const Operand& output);
// Defines COMBINE and IDENTITY for a template that includes include/combine.cl.
void DefineCombination(Kernel& kernel, ir::Combine combine, DType dtype);

// The defines of include/row_reduction.cl.
void DefineRowFold(const EmitContext& context, Kernel& kernel, DType dtype, int width, int lanes,
                   bool along_row, bool subgroups);
// One index for each axis, and `width` elements along the last.
Access ByAxis(const Operand& operand, int width = 1);

}  // namespace onnxcl::ops
