#include "ops/cl/rows/rows.h"

#include <algorithm>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/walk.h"
#include "ops/cl/subgroups.h"
#include "ops/codegen/c_text.h"
#include "runtime/ir/builder.h"

namespace onnxcl::ops {
namespace {

using ir::Combine;
using planner::Pick;

Kernel RowKernel(const EmitContext& context, const char* name, const RowSource& source,
                 const Walk& walk) {
  const DType dtype = source.formula.expr.dtype();
  Kernel kernel = context.NewKernel(name);
  DefineRowFold(context, kernel, dtype, walk.width, walk.lanes, walk.along_row, walk.subgroups);
  constexpr int64_t kFewestUnrolledSteps = 4;
  if (context.SharesProgram(walk.rows * walk.lanes) &&
      SizeOrLarge(walk.steps()) < kFewestUnrolledSteps) {
    kernel.Define("HAS_FEW_STEPS", 1);
  }
  kernel.Int("rows", walk.rows);
  kernel.Int("length", walk.length);
  kernel.Load("load", source.formula, walk.access(source.domain));
  kernel.set_flops(walk.rows * walk.length);
  return kernel;
}

// Into how many parts to cut rows that are too few and too long for one work-group each.
int64_t PartCount(const EmitContext& context, const Walk& walk) {
  const int64_t units = context.target.limits.compute_units;
  const int64_t shortest = context.policy().shortest_row_part;
  // Fewer would not repay the launch that combines them.
  constexpr int64_t kFewestParts = 8;
  if (walk.steps().hint() < kFewestParts * shortest) return 1;
  return std::clamp<int64_t>(2 * units / walk.groups().hint(), 1, walk.steps().hint() / shortest);
}

void DefineParts(Kernel& kernel, const Walk& walk, int64_t parts) {
  kernel.Divisor("parts", parts);
  kernel.Int("part_length", RoundUp(CeilDiv(walk.length, parts), walk.width));
}

Access ByPart(const Walk& walk, const Operand& output, const Axes& part_axes) {
  return {output.shape, {part_axes, walk.kept}, walk.along_row ? 1 : walk.width, walk.whole()};
}

void LaunchReduction(const EmitContext& context, const RowSource& source, const Walk& walk,
                     Combine combine, int64_t parts, const Formula& epilogue, const Operand& output,
                     const Axes& part_axes) {
  Kernel kernel = RowKernel(context, "rows/reduce", source, walk);
  DefineCombination(kernel, combine, source.formula.expr.dtype());
  kernel.Define("METHOD", combine == Combine::kSum ? "FLOAT_SUM" : "OF_FLOATS");
  DefineParts(kernel, walk, parts);
  kernel.Store("store", epilogue, output, ByPart(walk, output, part_axes));
  kernel.Launch(walk.choice("reduce"), walk.groups() * parts, walk.group_size);
}

// For the results of rows in `parts`, which count along the first of the source's axes.
Operand Partials(const EmitContext& context, const RowSource& source, const Walk& walk,
                 int64_t parts) {
  Shape shape = source.domain;
  for (const int axis : source.axes) shape[axis] = 1;
  shape[source.axes[0]] = parts;
  Axes order = walk.reduced;
  order.insert(order.end(), walk.kept.begin(), walk.kept.end());
  return context.plan.Temporary(source.formula.expr.dtype(), shape, order, false);
}

void EmitArgReduce(const EmitContext& context, const Site& site, const ir::ReduceOp& op) {
  const RowSource source = SourceOf(site, op.axes);
  Walk walk = ScalarWalk(context, source);
  walk.reduced = op.axes;
  Kernel kernel = RowKernel(context, "rows/arg_reduce", source, walk);
  kernel.Define("TAKES_MAX", op.combine == Combine::kMax ? 1 : 0);
  kernel.Define("LAST_INDEX", op.gives == ir::ReduceOp::Gives::kLastIndex ? 1 : 0);
  kernel.Store("store", Formula::Epilogue(site), site.output, {site.output.shape, {{}, walk.kept}});
  kernel.Launch(walk.choice("arg_reduce"), walk.groups(), walk.group_size);
}

Kernel NormalizeKernel(const EmitContext& context, const RowSource& source, const Walk& walk,
                       bool softmax, const Formula& epilogue, const Operand& output) {
  constexpr int64_t kMostKept = 8;
  const bool keeps = context.policy().items_cooperate && walk.whole() &&
                     walk.steps().is_constant() && walk.steps().hint() <= kMostKept;
  Kernel kernel = RowKernel(context, "rows/normalize", source, walk);
  kernel.Define("SOFTMAX", softmax ? 1 : 0);
  kernel.Define("KEPT", keeps ? walk.steps().hint() : 0);
  kernel.Store("store", epilogue, output, walk.access(source.domain));
  return kernel;
}

struct Moments {
  Operand count;
  Operand mean;
  Operand squares;
};

// `counts` and `squares` go with the source's elements. `finish` is the formula of stored squares.
Moments LaunchMoments(const EmitContext& context, const RowSource& source, const Formula& counts,
                      const Formula& squares, const ir::Expr& finish, bool in_parts) {
  const Walk walk = in_parts ? ChooseWalk(context, "moments", source) : VectorWalk(context, source);
  const int64_t parts = in_parts ? PartCount(context, walk) : 1;
  Kernel kernel = RowKernel(context, "rows/moments", source, walk);
  DefineParts(kernel, walk, parts);
  kernel.Load("load_count", counts, walk.access(source.domain));
  kernel.Load("load_squares", squares, walk.access(source.domain));
  const auto stored = [&](const char* hook, const ir::Expr& expr) {
    Operand output = Partials(context, source, walk, parts);
    kernel.Store(hook, {expr}, output, ByPart(walk, output, {source.axes[0]}));
    return output;
  };
  const ir::Expr result = ir::Result(source.formula.expr.dtype());
  Moments moments = {stored("store_count", result), stored("store_mean", result),
                     stored("store_squares", finish)};
  kernel.Launch(walk.choice("moments"), walk.groups() * parts, walk.group_size);
  return moments;
}

// For a few very long rows, as in instance and group normalisation of large images.
void EmitNormInSteps(const EmitContext& context, RowSource source, const ir::NormOp& op,
                     Formula epilogue, const Operand& output) {
  const DType dtype = source.formula.expr.dtype();
  const ir::Expr length = ir::Size(Product(Pick(source.domain, source.axes)), dtype);
  const ir::Expr scale = 1 / ir::Sqrt(ir::Result(dtype) / length + op.epsilon);
  Formula x = source.formula;
  if (op.center) {
    const Moments parts = LaunchMoments(context, source, {ir::FloatConstant(dtype, 1)},
                                        {ir::FloatConstant(dtype, 0)}, ir::Result(dtype), true);
    const Moments whole =
        LaunchMoments(context, {Formula::Of(parts.mean), parts.mean.shape, {source.axes[0]}},
                      Formula::Of(parts.count), Formula::Of(parts.squares), scale, false);
    x.expr = x.expr - x.Read(whole.mean);
    x.expr = x.expr * x.Read(whole.squares);
  } else {
    const Operand scales = Partials(context, source, VectorWalk(context, source), 1);
    source.formula.expr = x.expr * x.expr;
    EmitReduction(context, source, Combine::kSum, {scale}, scales);
    x.expr = x.expr * x.Read(scales);
  }
  epilogue.ReplaceResult(epilogue.Include(x));
  EmitMap(context, epilogue, output);
}

}  // namespace

void DefineRowFold(const EmitContext& context, Kernel& kernel, DType dtype, int width, int lanes,
                   bool along_row, bool subgroups) {
  DefineSubgroups(context, kernel, subgroups);
  kernel.DefineType("T", dtype, width);
  kernel.Define("IS_FLOAT32", dtype == DType::kFloat32 ? 1 : 0);
  kernel.Define("ALONG_ROW", along_row ? 1 : 0);
  kernel.Define("WIDTH", width);
  kernel.Define("LANES", lanes);
  kernel.Define("HAS_FEW_STEPS", 0);
}

Access ByAxis(const Operand& operand, int width) {
  Access access{.domain = operand.shape, .width = width};
  for (int axis = 0; axis < operand.rank(); ++axis) access.groups.push_back({axis});
  return access;
}

RowSource SourceOf(const Site& site, const Axes& axes) {
  return {Formula::Prologue(site),
          site.node.prologue.empty() ? site.inputs[0].shape : site.node.domain, axes};
}

void DefineCombination(Kernel& kernel, Combine combine, DType dtype) {
  const bool shrinks = combine == Combine::kMin || combine == Combine::kProduct;
  const char* name = dtype == DType::kBool          ? (shrinks ? "BOTH" : "EITHER")
                     : combine == Combine::kSum     ? "ADD"
                     : combine == Combine::kProduct ? "MULTIPLY"
                     : shrinks                      ? "MIN_NAN"
                                                    : "MAX_NAN";
  kernel.Define("COMBINE", name);
  kernel.Define("IDENTITY", Literal(*ir::IdentityOf(combine, dtype).get()));
}

void EmitReduction(const EmitContext& context, const RowSource& source, Combine combine,
                   const Formula& epilogue, const Operand& output) {
  const Walk walk = ChooseWalk(context, "reduce", source);
  const DType dtype = source.formula.expr.dtype();
  // A text's mask grows with every token, and asking for its size class would compile anew.
  constexpr int64_t kLongestMask = 1 << 18;
  const bool is_mask = !IsFloat(dtype) && !walk.length.is_constant() && walk.length <= kLongestMask;
  const int64_t parts = is_mask ? 1 : PartCount(context, walk);
  if (parts == 1) return LaunchReduction(context, source, walk, combine, 1, epilogue, output, {});

  const Axes part_axes = {source.axes[0]};
  const Operand partials = Partials(context, source, walk, parts);
  LaunchReduction(context, source, walk, combine, parts, {ir::Result(dtype)}, partials, part_axes);
  const RowSource rest{Formula::Of(partials), partials.shape, part_axes};
  LaunchReduction(context, rest, PlainWalk(context, rest), combine, 1, epilogue, output, {});
}

void EmitReduce(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::ReduceOp>();
  if (op.gives != ir::ReduceOp::Gives::kValue) return EmitArgReduce(context, site, op);
  EmitReduction(context, SourceOf(site, op.axes), op.combine, Formula::Epilogue(site), site.output);
}

void EmitSoftmax(const EmitContext& context, const RowSource& source, bool log,
                 const Formula& epilogue, const Operand& output) {
  const Walk walk = ChooseWalk(context, "softmax", source);
  Kernel kernel = NormalizeKernel(context, source, walk, true, epilogue, output);
  kernel.Define("LOGARITHM", log ? 1 : 0);
  kernel.Launch(walk.choice("softmax"), walk.groups(), walk.group_size);
}

void EmitNormalization(const EmitContext& context, const Site& site) {
  if (const auto* softmax = site.node.As<ir::SoftmaxOp>()) {
    return EmitSoftmax(context, SourceOf(site, softmax->axes), softmax->log,
                       Formula::Epilogue(site), site.output);
  }
  const auto& op = *site.node.As<ir::NormOp>();
  const RowSource source = SourceOf(site, op.axes);
  // Three launches pay only with more parts than this.
  constexpr int64_t kMostPartsForOneLaunch = 4;
  if (PartCount(context, VectorWalk(context, source)) > kMostPartsForOneLaunch) {
    return EmitNormInSteps(context, source, op, Formula::Epilogue(site), site.output);
  }
  const Walk walk = ChooseWalk(context, "norm", source);
  Kernel kernel =
      NormalizeKernel(context, source, walk, false, Formula::Epilogue(site), site.output);
  kernel.Define("CENTER", op.center ? 1 : 0);
  kernel.Scalar("epsilon", *ir::FloatConstant(DType::kFloat32, op.epsilon).get());
  kernel.Launch(walk.choice("norm"), walk.groups(), walk.group_size);
}

void EmitPrefix(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::PrefixOp>();
  const RowSource source = SourceOf(site, {op.axis});
  const Walk walk = ScalarWalk(context, source);
  Kernel kernel = RowKernel(context, "rows/prefix", source, walk);
  DefineCombination(kernel, op.combine, source.formula.expr.dtype());
  kernel.Define("EXCLUSIVE", op.exclusive ? 1 : 0);
  kernel.Define("REVERSE", op.reverse ? 1 : 0);
  kernel.Store("store", Formula::Epilogue(site), site.output,
               {source.domain, {walk.kept, walk.reduced}});
  kernel.Launch(walk.choice("prefix"), walk.groups(), walk.group_size);
}

}  // namespace onnxcl::ops
