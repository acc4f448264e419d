#include <bit>
#include <numbers>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

// Each random number is a hash of a key and the element's position, so no state is kept. A node
// with a seed gives the same numbers on every run and every device, but new ones in each iteration
// of a loop.
namespace onnxcl::frontend {
namespace {

using ir::ExprOp;

constexpr DType kWord = DType::kUInt32;
constexpr DType kFloat = DType::kFloat32;

Expr ShiftRight(const Expr& x, int bits) { return ir::Apply(ExprOp::kShiftRight, {x, bits}); }

// The finaliser of MurmurHash3: a bijection in which each bit changes about half of the others.
Expr Mix(Expr x) {
  x = (x ^ ShiftRight(x, 16)) * 0x85EBCA6BU;
  x = (x ^ ShiftRight(x, 13)) * 0xC2B2AE35U;
  return x ^ ShiftRight(x, 16);
}

Expr ModelWord(int64_t value) { return ir::ElementConstant(Tensor::FromInts(kWord, {}, {value})); }

Expr Key(LoweringContext& context) {
  const Expr nonce = Read(context.Nonce());
  const Expr iteration = Mix(Cast(nonce, kWord));
  if (context.node.Has("seed")) {
    const int64_t seed = context.op_type() == "Dropout"
                             ? context.node.Int("seed")
                             : std::bit_cast<uint32_t>(context.node.Float("seed"));
    return Mix(ModelWord(seed) ^ iteration);
  }
  const Expr execution = Mix(Cast(ShiftRight(nonce, 32), kWord) ^ iteration);
  // The output's number sets apart the nodes of one execution.
  return Mix(execution + ModelWord(context.node.outputs.at(0)));
}

// In [0, 1). Each `stream` is independent of the others.
Expr Uniform(LoweringContext& context, const Shape& shape, int stream = 0) {
  Expr position = ir::IntConstant(DType::kInt32, 0);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    position = position * ir::Size(shape[axis]) + ir::Coordinate(axis);
  }
  // Each round has a key of its own. With one key, the two would cancel at some position.
  constexpr uint32_t kGoldenRatio = 0x9E3779B9U;
  const Expr key = Key(context);
  const auto round_key = [&](uint32_t round) {
    return Mix(key + (2 * stream + round) * kGoldenRatio);
  };
  const Expr bits = Mix(Mix(Cast(position, kWord) + round_key(1)) ^ round_key(2));
  return Cast(ShiftRight(bits, 8), kFloat) * 0x1p-24;
}

struct Target {
  DType dtype;
  Shape shape;
};

Target ReadTarget(LoweringContext& context) {
  const SourceNode& node = context.node;
  if (!context.has_input(0)) return {node.Type("dtype", kFloat), ToShape(node.Ints("shape"))};
  return {node.Type("dtype", context.input(0)->dtype), context.input(0)->shape};
}

void LowerRandomUniform(LoweringContext& context) {
  const auto [dtype, shape] = ReadTarget(context);
  const float low = context.node.Float("low", 0);
  const float high = context.node.Float("high", 1);
  context.Output(context.builder.Map(dtype, shape, low + (high - low) * Uniform(context, shape)));
}

// By the Box-Muller transform.
void LowerRandomNormal(LoweringContext& context) {
  const auto [dtype, shape] = ReadTarget(context);
  const Expr radius = Sqrt(-2 * Log(1 - Uniform(context, shape, 0)));
  const Expr angle = 2 * std::numbers::pi * Uniform(context, shape, 1);
  const Expr normal = radius * ir::Apply(ExprOp::kCos, {angle});
  context.Output(context.builder.Map(
      dtype, shape, context.node.Float("mean", 0) + context.node.Float("scale", 1) * normal));
}

void LowerDropout(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  if (!context.has_input(2) || context.ScalarDim(2) == 0) {
    context.Output(x);
    return context.Output(
        1, builder.Full(context.opset() < 10 ? x->dtype : DType::kBool, x->shape, 1));
  }
  const Expr ratio = context.has_input(1) ? Cast(ReadScalar(builder, context.input(1)), kFloat)
                                          : ir::FloatConstant(kFloat, 0.5);
  const Value mask = builder.Map(DType::kBool, x->shape, Uniform(context, x->shape) >= ratio);
  const Expr gain = Cast(1 / (1 - ratio), ComputeType(x->dtype));
  context.Output(builder.Map(x->dtype, x->shape, Select(Read(mask), Read(x) * gain, 0)));
  context.Output(1, mask);
}

void LowerBernoulli(LoweringContext& context) {
  const auto [dtype, shape] = ReadTarget(context);
  const Expr probability = Cast(Read(context.input(0)), kFloat);
  context.Output(context.builder.Map(dtype, shape, Uniform(context, shape) < probability));
}

// A sample's class is the number of cumulative probabilities that it reaches.
void LowerMultinomial(LoweringContext& context) {
  Builder& builder = context.builder;
  RequireRank(context.input(0), 2, "the input");
  const Value logits = builder.Unsqueeze(builder.Cast(context.input(0), kFloat), 1);
  const Dim classes = logits->shape[2];
  ONNXCL_REQUIRE(classes > 0, "there are no classes");
  const Shape shape = {logits->shape[0], context.node.Int("sample_size", 1)};
  const Value cumulative = builder.Prefix(builder.Softmax(logits, {2}), {ir::Combine::kSum, 2});
  const Expr total = Read(builder.SliceAxis(cumulative, 2, classes - 1, 1));
  const Expr is_reached = Read(cumulative) <= Uniform(context, shape) * total;
  const Value reached = builder.Map(DType::kInt32, {shape[0], shape[1], classes}, is_reached);
  const Value counts = builder.Reshape(builder.Reduce(reached, ir::Combine::kSum, {2}), shape);
  context.Output(builder.Map(context.node.Type("dtype", DType::kInt32),
                             Min(Read(counts), ir::Size(classes - 1))));
}

}  // namespace

OpRows RandomOps() {
  return {
      Device("RandomUniform", 1, LowerRandomUniform, "dtype high low seed shape").Inputs(0),
      Device("RandomUniformLike", 1, LowerRandomUniform, "dtype high low seed"),
      Device("RandomNormal", 1, LowerRandomNormal, "dtype mean scale seed shape").Inputs(0),
      Device("RandomNormalLike", 1, LowerRandomNormal, "dtype mean scale seed"),
      Device("Dropout", 1, LowerDropout, "is_test ratio seed").Inputs(3).Outputs(2),
      Device("Bernoulli", 15, LowerBernoulli, "dtype seed"),
      Device("Multinomial", 7, LowerMultinomial, "dtype sample_size seed"),
  };
}

}  // namespace onnxcl::frontend
