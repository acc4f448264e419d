#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// EmitGemm for the sum of (a - a_zero)(b - b_zero). Zero points are formulas over the output's
// shape, empty if they are 0.
void EmitIntegerGemm(const EmitContext& context, Gemm gemm, const Formula& a_zero,
                     const Formula& b_zero);
// Turns Gemm::b_zero, if there is one, into a launch that adds up the rows and a term of the
// epilogue.
void SumRowsApart(const EmitContext& context, Gemm& gemm);
// A zero point's formula, empty if it is a constant of zeros.
Formula ZeroPoint(ir::Value value, const Operand& operand);

}  // namespace onnxcl::ops
