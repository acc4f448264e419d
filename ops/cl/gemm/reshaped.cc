#include "ops/cl/gemm/reshaped.h"

#include <algorithm>

#include "ops/cl/gemm/default_blocks.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

using planner::AxisRange;

constexpr char kName[] = "reshaped";

int Stack(int wanted, Dim lines, int height) {
  return static_cast<int>(std::clamp<int64_t>(SizeOrLarge(lines) / height, 1, wanted));
}

std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  if (gemm.window || (!IsSingleOrHalf(gemm) && !IsQuantized(gemm))) return std::nullopt;
  const std::optional<Choice> choice =
      Overridden({kName,
                  {{"m0", 4},
                   {"n0", 4},
                   {"k0", IsQuantized(gemm) || gemm.numerics.is_half() ? 8 : 4},
                   {"v0", Stack(2, gemm.rows(), 4)},
                   {"h0", Stack(context.policy().gemm.reshaped_column_stack, gemm.columns(), 4)},
                   {"lhs_interleave", 0},
                   {"rhs_interleave", 1},
                   {"transpose", 0}}},
                 given);
  if (!choice) return std::nullopt;
  const Choice& c = *choice;
  const auto is_side = [](int side) { return side > 1 && IsBlockSide(side); };
  const auto is_stack = [](int stack) { return stack >= 1 && stack <= 64; };
  const bool legal = c["m0"] >= 2 && c["m0"] <= 8 && (c["transpose"] == 0 || is_side(c["m0"])) &&
                     is_side(c["n0"]) && is_side(c["k0"]) && is_stack(c["v0"]) && is_stack(c["h0"]);
  return legal ? choice : std::nullopt;
}

std::vector<Choice> Candidates(const EmitContext& context, const Gemm& /*gemm*/) {
  if (context.policy().gemm.reshaped == Use::kNever) return {};
  return {{kName},
          {kName, {{"transpose", 1}}},
          {kName, {{"m0", 5}, {"lhs_interleave", 1}}},
          {kName, {{"n0", 8}, {"rhs_interleave", 0}}},
          {kName, {{"m0", 8}, {"k0", 2}, {"transpose", 1}, {"lhs_interleave", 1}}}};
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const Blocks blocks = BlocksOf(choice);
  const int batch_rank = gemm.batch_rank;
  const bool transpose = choice["transpose"] != 0;
  const BlockLayout left{blocks.m0, blocks.k0, choice["v0"], choice["lhs_interleave"] != 0,
                         transpose};
  const BlockLayout right{blocks.n0, blocks.k0, choice["h0"], choice["rhs_interleave"] != 0,
                          transpose};
  Axes columns_first = AxisRange(0, gemm.b.rank());
  std::swap(columns_first[batch_rank], columns_first[batch_rank + 1]);
  Gemm reshaped = gemm;
  reshaped.a = ReshapeBlocks(context, gemm.a, batch_rank, left, "reshape_lhs");
  const Operand b = ReshapeBlocks(context, planner::Transposed(gemm.b, columns_first), batch_rank,
                                  right, "reshape_rhs");

  Kernel kernel = RegisterKernel(context, "gemm/reshaped", reshaped, blocks, false);
  AddRightOperand(kernel, b, batch_rank);
  DefineArithmetic(kernel, gemm, blocks, gemm.numerics);
  kernel.Define("V0", left.stack);
  kernel.Define("H0", right.stack);
  kernel.Define("LHS_INTERLEAVE", left.interleave ? 1 : 0);
  kernel.Define("RHS_INTERLEAVE", right.interleave ? 1 : 0);
  kernel.Define("TRANSPOSE", transpose ? 1 : 0);
  const Dim row_blocks = CeilDiv(gemm.rows(), blocks.m0);
  const Dim column_blocks = CeilDiv(gemm.columns(), blocks.n0);
  kernel.Int("steps", CeilDiv(gemm.channels(), blocks.k0));
  kernel.Divisor("row_blocks", row_blocks);
  kernel.Divisor("column_blocks", column_blocks);
  kernel.set_flops(gemm.batches() * gemm.rows() * gemm.columns() * gemm.channels() * 2);
  context.LaunchItems(kernel, choice, gemm.batches() * row_blocks * column_blocks);
}

}  // namespace

Operand ReshapeBlocks(const EmitContext& context, const Operand& from, int batch_rank,
                      const BlockLayout& layout, const char* variant) {
  Operand source = from;
  for (int axis = 0; axis < batch_rank; ++axis) {
    if (Same(source.strides[axis], 0)) source.shape[axis] = 1;
  }
  const Axes line_axes = AxisRange(batch_rank, from.rank() - batch_rank - 1);
  const Dim lines = Product(planner::Pick(from.shape, line_axes));
  const Dim blocks = CeilDiv(lines, layout.height);
  const Dim steps = CeilDiv(from.shape.back(), layout.k0);
  Shape shape(source.shape.begin(), source.shape.begin() + batch_rank);
  const Dim batches = Product(shape);
  const Dim stacks = CeilDiv(blocks, layout.stack);
  const Dim stack_size = steps * layout.height * layout.k0 * layout.stack;
  shape.insert(shape.end(), {stacks, stack_size});
  const Operand to = context.plan.Temporary(from.dtype, shape, from.is_constant && IsStatic(shape));

  Kernel kernel = context.NewKernel("gemm/reshape_blocks");
  kernel.Define("STORED", StorageType(from.dtype));
  kernel.Define("HEIGHT", layout.height);
  kernel.Define("K0", layout.k0);
  kernel.Define("STACK", layout.stack);
  kernel.Define("INTERLEAVE", layout.interleave ? 1 : 0);
  kernel.Define("TRANSPOSE", layout.transpose ? 1 : 0);
  kernel.Input("from", source);
  kernel.Offset("from_batch", source, AxisRange(0, batch_rank));
  kernel.Offset("from_line", source, line_axes);
  kernel.Int("from_step", source.strides.back());
  kernel.Output("to", to);
  kernel.Int("to_batch", stacks * stack_size);
  kernel.Int("lines", lines);
  kernel.Int("channels", from.shape.back());
  kernel.Divisor("steps", steps);
  kernel.Divisor("blocks", blocks);
  context.LaunchItems(kernel,
                      {variant,
                       {{"height", layout.height},
                        {"k0", layout.k0},
                        {"stack", layout.stack},
                        {"interleave", layout.interleave ? 1 : 0},
                        {"transpose", layout.transpose ? 1 : 0}}},
                      batches * blocks * steps);
  std::copy_n(from.shape.begin(), batch_rank, shape.begin());
  return planner::Broadcasted(to, shape);
}

const GemmVariant kReshapedGemm = {kName, Complete, Candidates, Emit};

}  // namespace onnxcl::ops
