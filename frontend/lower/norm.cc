#include "frontend/lower/activation.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

// Parameters may be of another float type than the data.
Expr ReadLike(Value parameter, Value x) { return Cast(Read(parameter), ComputeType(x->dtype)); }

Value ScaleAndShift(Builder& builder, Value x, Value scale, Value shift) {
  Expr y = Read(x) * ReadLike(scale, x);
  if (shift != nullptr) y = y + ReadLike(shift, x);
  return builder.Map(x->dtype, x->shape, y);
}

struct Moments {
  Value mean;
  Value variance;
};

Moments MomentsOf(Builder& builder, Value x, const std::vector<int>& axes, bool center = true) {
  x = builder.Cast(x, ComputeType(x->dtype));
  Value mean = builder.Mean(x, axes);
  const Expr deviation = center ? Read(x) - Read(mean) : Read(x);
  return {mean, builder.Mean(builder.Map(x->dtype, deviation * deviation), axes)};
}

// Old models may give a value for each channel and place instead.
Value PerChannel(LoweringContext& c, int index) {
  Value parameter = c.input(index);
  const int rank = c.input(0)->rank();
  if (rank < 2 || (parameter->rank() > 1 && !c.node.Flag("spatial", true))) return parameter;
  return c.builder.AlongAxis(parameter, 1, rank);
}

void OutputRunningMoment(LoweringContext& c, int output, Value current) {
  if (!c.has_output(output)) return;
  Value before = c.input(output + 2);
  const float momentum = c.node.Float("momentum", 0.9F);
  const Expr now = ReadLike(c.builder.Reshape(current, before->shape), before);
  c.Output(output, c.builder.Map(before->dtype, Read(before) * momentum + now * (1 - momentum)));
}

void BatchNormalization(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  Moments moments = {PerChannel(c, 3), PerChannel(c, 4)};
  if (c.node.Flag("training_mode") || (c.opset() < 14 && (c.has_output(1) || c.has_output(2)))) {
    std::vector<int> axes = AxisRange(2, x->rank());
    axes.push_back(0);
    moments = MomentsOf(b, x, axes);
    OutputRunningMoment(c, 1, moments.mean);
    OutputRunningMoment(c, 2, moments.variance);
  }
  const DType dtype = ComputeType(x->dtype);
  const Expr deviation =
      Sqrt(ReadLike(moments.variance, x) + c.node.Float("epsilon", kDefaultEpsilon));
  Value scale = b.Map(dtype, ReadLike(PerChannel(c, 1), x) / deviation);
  Value shift =
      b.Map(dtype, ReadLike(PerChannel(c, 2), x) - ReadLike(moments.mean, x) * Read(scale));
  c.Output(ScaleAndShift(b, x, scale, shift));
}

void InstanceNormalization(LoweringContext& c) {
  Value x = c.input(0);
  RequireRankAtLeast(x, 3, "the input");
  Value y = c.builder.Norm(x, AxisRange(2, x->rank()), c.node.Float("epsilon", kDefaultEpsilon));
  c.Output(ScaleAndShift(c.builder, y, PerChannel(c, 1), PerChannel(c, 2)));
}

// The scale and bias are inputs 1 and 2.
Value NormalizeGroups(LoweringContext& c, Value x, int64_t groups) {
  Builder& b = c.builder;
  RequireRankAtLeast(x, 2, "the input");
  ONNXCL_REQUIRE(groups > 0 && x->shape[1] % groups == 0, "the groups must divide the channels");
  Shape grouped = x->shape;
  grouped[1] = x->shape[1] / groups;
  grouped.insert(grouped.begin() + 1, groups);
  const int rank = x->rank() + 1;
  // Before opset 21, scale and bias have one value for each group.
  const auto parameter = [&](int index) {
    if (c.opset() < 21 && c.input(index)->size() == groups)
      return b.AlongAxis(c.input(index), 1, rank);
    Shape shape(rank, 1);
    shape[1] = grouped[1];
    shape[2] = grouped[2];
    return b.Reshape(c.input(index), std::move(shape));
  };
  Value y =
      b.Norm(b.Reshape(x, grouped), AxisRange(2, rank), c.node.Float("epsilon", kDefaultEpsilon));
  y = ScaleAndShift(b, y, parameter(1), parameter(2));
  return b.Reshape(c.node.Flag("activation") ? b.Map(y->dtype, Silu(Read(y))) : y, x->shape);
}

void GroupNormalization(LoweringContext& c) {
  c.Output(NormalizeGroups(c, c.input(0), c.node.Int("num_groups")));
}

// com.microsoft's GroupNorm and SkipGroupNorm.
void GroupNorm(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  RequireRank(x, 4, "the input");
  const bool channels_last = c.node.Flag("channels_last", true);
  if (Value skip = c.optional_input(3)) {
    const int channels = channels_last ? 3 : 1;
    if (skip->rank() == 2) {
      Shape shape = {skip->shape[0], 1, 1, 1};
      shape[channels] = skip->shape[1];
      skip = b.Reshape(skip, std::move(shape));
    }
    Expr sum = Read(x) + Read(skip);
    if (c.has_input(4)) sum = sum + Read(b.AlongAxis(c.input(4), channels, 4));
    x = b.Map(x->dtype, x->shape, sum);
    c.Output(1, x);
  }
  const auto normalize = [&](Value first) {
    return NormalizeGroups(c, first, c.node.Int("groups"));
  };
  c.Output(channels_last ? WithChannelsFirst(b, x, normalize) : normalize(x));
}

struct LayerNorm {
  Value x;
  Value scale;
  Value shift;
  float epsilon;
  bool center;
};

// Sets output 0, and the statistics if they are read: the inverse deviation, after the mean if
// `mean_output` is 1.
void OutputLayerNorm(LoweringContext& c, const LayerNorm& norm, int mean_output) {
  Builder& b = c.builder;
  const int rank = norm.x->rank();
  const std::vector<int> axes = AxisRange(ir::NormalizeAxis(c.node.Int("axis", -1), rank), rank);
  Value y = b.Norm(norm.x, axes, norm.epsilon, norm.center);
  c.Output(b.Cast(ScaleAndShift(b, y, norm.scale, norm.shift), norm.scale->dtype));
  const bool wants_mean = mean_output > 0 && c.has_output(mean_output);
  if (!wants_mean && !c.has_output(mean_output + 1)) return;
  const DType dtype = c.node.Type("stash_type", DType::kFloat32);
  const Moments moments = MomentsOf(b, norm.x, axes, norm.center);
  if (wants_mean) c.Output(mean_output, b.Cast(moments.mean, dtype));
  c.Output(mean_output + 1, b.Map(dtype, 1 / Sqrt(Read(moments.variance) + norm.epsilon)));
}

void LayerNormalization(LoweringContext& c) {
  const float epsilon = c.node.Float("epsilon", kDefaultEpsilon);
  OutputLayerNorm(c, {c.input(0), c.input(1), c.optional_input(2), epsilon, true}, 1);
}

void RmsNormalization(LoweringContext& c) {
  const float epsilon = c.node.Float("epsilon", kDefaultEpsilon);
  OutputLayerNorm(c, {c.input(0), c.input(1), nullptr, epsilon, false}, 0);
}

constexpr float kMicrosoftEpsilon = 1e-12F;

void SkipLayerNormalization(LoweringContext& c) {
  const bool center = c.op_type() == "SkipLayerNormalization";
  Expr element = Read(c.input(0)) + Read(c.input(1));
  if (Value bias = c.optional_input(center ? 4 : 3)) element = element + Read(bias);
  Value sum = c.builder.Map(c.input(0)->dtype, element);
  Value shift = center ? c.optional_input(3) : nullptr;
  OutputLayerNorm(c, {sum, c.input(2), shift, c.node.Float("epsilon", kMicrosoftEpsilon), center},
                  1);
  c.Output(3, sum);
}

// Also QEmbedLayerNormalization, where inputs 2 to 6 each have a scale and a zero point.
void EmbedLayerNormalization(LoweringContext& c) {
  Builder& b = c.builder;
  const bool is_quantized = c.op_type() == "QEmbedLayerNormalization";
  const DType dtype = is_quantized ? DType::kFloat32 : c.input(2)->dtype;
  const auto real = [&](int index, const Expr& stored) {
    if (!is_quantized) return stored;
    const Expr zero = Cast(ReadScalar(b, c.input(index + 11)), dtype);
    return (Cast(stored, dtype) - zero) * ReadScalar(b, c.input(index + 6));
  };
  const auto parameter = [&](int index) {
    return is_quantized ? b.Map(dtype, real(index, Read(c.input(index)))) : c.input(index);
  };
  Value tokens = c.input(0);
  RequireRank(tokens, 2, "input_ids");
  RequireRank(c.input(2), 2, "word_embedding");
  const Shape shape = {tokens->shape[0], tokens->shape[1], c.input(2)->shape[1]};
  const auto ids = [&](int index) { return Read(b.Unsqueeze(c.input(index), -1)); };
  const auto row = [&](int index, const Expr& id) {
    Value table = c.input(index);
    ONNXCL_REQUIRE(table->rank() == 2 && table->shape[1] == shape[2],
                   "the embeddings differ in width");
    return real(index, Fetch(table, {CheckedIndex(id, table->shape[0]), ir::Coordinate(2)}));
  };
  Expr element =
      row(2, ids(0)) + row(3, !is_quantized && c.has_input(8) ? ids(8) : ir::Coordinate(1));
  if (c.has_input(1)) element = element + row(4, ids(1));
  Value sum = b.Map(dtype, shape, element);
  Value y = b.Norm(sum, {2}, c.node.Float("epsilon", kMicrosoftEpsilon));
  c.Output(ScaleAndShift(b, y, parameter(5), parameter(6)));
  Value mask = c.has_input(7) ? b.Map(DType::kInt32, tokens->shape, Equal(Read(c.input(7)), 1))
                              : b.Full(DType::kInt32, tokens->shape, 0);
  c.Output(1, b.Squeeze(b.Reduce(mask, ir::Combine::kSum, {1}), 1));
  c.Output(2, sum);
}

void MeanVarianceNormalization(LoweringContext& c) {
  Value x = c.input(0);
  std::vector<int> axes = NormalizeAxes(c.node.Ints("axes", {0, 2, 3}), x->rank());
  if (axes.empty()) axes = AxisRange(0, x->rank());
  const Moments moments = MomentsOf(c.builder, x, axes);
  const Expr deviation = Sqrt(Read(moments.variance)) + c.node.Float("epsilon", 1e-9F);
  c.Output(c.builder.Map(x->dtype, x->shape, (Read(x) - Read(moments.mean)) / deviation));
}

void LpNormalization(LoweringContext& c) {
  Value x = c.input(0);
  const int64_t p = c.node.Int("p", 2);
  Value terms = c.builder.Map(ComputeType(x->dtype), p == 1 ? Abs(Read(x)) : Read(x) * Read(x));
  const int axis = ir::NormalizeAxis(c.node.Int("axis", -1), x->rank());
  const Expr sum = Read(c.builder.Reduce(terms, ir::Combine::kSum, {axis}));
  c.Output(c.builder.Map(x->dtype, Select(Equal(sum, 0), 0, Read(x) / (p == 1 ? sum : Sqrt(sum)))));
}

}  // namespace

OpRows NormOps() {
  constexpr std::string_view kLayerNorm = "axis epsilon stash_type";
  return {
      Device("BatchNormalization", 1, BatchNormalization,
             "epsilon is_test momentum spatial training_mode")
          .Inputs(5)
          .Outputs(3),
      Device("InstanceNormalization", 1, InstanceNormalization, "epsilon").Inputs(3),
      Device("GroupNormalization", 18, GroupNormalization, "epsilon num_groups stash_type")
          .Inputs(3),
      // onnxruntime's optimiser writes these two into models of any opset.
      Device("LayerNormalization", 1, LayerNormalization, kLayerNorm).Inputs(3).Outputs(3),
      Device("SimplifiedLayerNormalization", 1, RmsNormalization, kLayerNorm).Inputs(2).Outputs(2),
      Device("RMSNormalization", 23, RmsNormalization, kLayerNorm).Inputs(2),
      Device("MeanVarianceNormalization", 9, MeanVarianceNormalization, "axes epsilon"),
      Device("LpNormalization", 1, LpNormalization, "axis p=1|2"),

      Device("SkipLayerNormalization", 1, SkipLayerNormalization, "epsilon")
          .Inputs(5)
          .Outputs(4)
          .In(kMicrosoftDomain),
      Device("SkipSimplifiedLayerNormalization", 1, SkipLayerNormalization, "epsilon")
          .Inputs(4)
          .Outputs(4)
          .In(kMicrosoftDomain),
      Device("GroupNorm", 1, GroupNorm, "activation=0|1 channels_last epsilon groups")
          .Inputs(3)
          .In(kMicrosoftDomain),
      Device("SkipGroupNorm", 1, GroupNorm, "activation=0|1 channels_last epsilon groups")
          .Inputs(5)
          .Outputs(2)
          .In(kMicrosoftDomain),
      Device("QEmbedLayerNormalization", 1, EmbedLayerNormalization, "epsilon")
          .Inputs(18)
          .Outputs(2)
          .In(kMicrosoftDomain),
      Device("EmbedLayerNormalization", 1, EmbedLayerNormalization, "epsilon mask_index_type")
          .Inputs(9)
          .Outputs(3)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
