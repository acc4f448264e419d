#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// A batch of matrix products: the one problem that MatMul, convolution and attention come down to.
// Both operands are floats of one type, integers of one type, or 8-bit integers of either sign.
struct Gemm {
  // [batch..., rows..., channels]. With a window, the rows are the input's [N, spatial...].
  Operand a;
  // [batch..., taps..., channels, columns], with one axis of taps for each of the window's.
  Operand b;
  // Both operands have the whole batch shape, with strides of 0 where they are broadcast.
  int batch_rank = 0;
  std::optional<ir::Window> window;
  // One element: what `a` reads as outside the image, if not 0.
  std::optional<Operand> padding;
  // If not empty, each sum loses this, a formula over the output's shape, times its row's sum of
  // `a`. Never together with `padding`.
  Formula b_zero;
  // As EmitContext::Numerics gives it.
  ir::Numerics numerics;

  // The MatMul, if this is the whole of one.
  const Site* matmul = nullptr;
  // `b` stays on the device as it is, for another reader, so a packed copy would double it.
  bool b_is_tied = false;

  Formula epilogue;
  Operand output;
  // Axes of the output. With `grouped`, the batches are stretches of the column axis instead.
  Axes batch_axes;
  Axes row_axes;
  Axes column_axes;
  bool grouped = false;

  Dim batches() const { return Product(Span<Dim>(a.shape).first(batch_rank)); }
  Dim rows() const { return Product(planner::Pick(output.shape, row_axes)); }
  Dim columns() const { return b.shape.back(); }
  Dim channels() const { return a.shape.back(); }
  int64_t taps() const { return window ? ElementCount(window->size) : 1; }
  DType sum_type() const {
    return Bits(a.dtype) == 8 && IsInteger(a.dtype) ? DType::kInt32 : ComputeType(a.dtype);
  }
};

// The product of a [..., M, K] and b [..., K, N], whose batch axes broadcast to the output's.
Gemm DenseGemm(const Operand& a, const Operand& b, Formula epilogue, const Operand& output);

// Chooses a variant and emits it.
void EmitGemm(const EmitContext& context, Gemm gemm);
std::vector<std::string> GemmVariantNames();

}  // namespace onnxcl::ops
