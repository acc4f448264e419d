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

void GroupNormalization(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  RequireRankAtLeast(x, 2, "the input");
  const int64_t groups = c.node.Int("num_groups");
  ONNXCL_REQUIRE(groups > 0 && x->shape[1] % groups == 0, "num_groups must divide the channels");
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
  c.Output(b.Reshape(ScaleAndShift(b, y, parameter(1), parameter(2)), x->shape));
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

void EmbedLayerNormalization(LoweringContext& c) {
  Builder& b = c.builder;
  Value tokens = c.input(0);
  RequireRank(tokens, 2, "input_ids");
  RequireRank(c.input(2), 2, "word_embedding");
  const Shape shape = {tokens->shape[0], tokens->shape[1], c.input(2)->shape[1]};
  const auto ids = [&](int index) { return Read(b.Unsqueeze(c.input(index), -1)); };
  const auto row = [&](int index, const Expr& id) {
    Value table = c.input(index);
    ONNXCL_REQUIRE(table->rank() == 2 && table->shape[1] == shape[2],
                   "the embeddings differ in width");
    return Fetch(table, {CheckedIndex(id, table->shape[0]), ir::Coordinate(2)});
  };
  Expr element = row(2, ids(0)) + row(3, c.has_input(8) ? ids(8) : ir::Coordinate(1));
  if (c.has_input(1)) element = element + row(4, ids(1));
  Value sum = b.Map(c.input(2)->dtype, shape, element);
  Value y = b.Norm(sum, {2}, c.node.Float("epsilon", kMicrosoftEpsilon));
  c.Output(ScaleAndShift(b, y, c.input(5), c.input(6)));
  Value mask = c.has_input(7) ? b.Map(DType::kInt32, tokens->shape, Equal(Read(c.input(7)), 1))
                              : b.Full(DType::kInt32, tokens->shape, 0);
  c.Output(1, b.Squeeze(b.Reduce(mask, ir::Combine::kSum, {1}), 1));
  c.Output(2, sum);
}

void MeanVarianceNormalization(LoweringContext& c) {
  Value x = c.input(0);
  // The standard adds 1e-9 to the deviation.
  constexpr float kEpsilon = 1e-18F;
  c.Output(c.builder.Norm(x, NormalizeAxes(c.node.Ints("axes", {0, 2, 3}), x->rank()), kEpsilon));
}

void LpNormalization(LoweringContext& c) {
  Value x = c.input(0);
  const int64_t p = c.node.Int("p", 2);
  Value terms = c.builder.Map(ComputeType(x->dtype), p == 1 ? Abs(Read(x)) : Read(x) * Read(x));
  const int axis = ir::NormalizeAxis(c.node.Int("axis", -1), x->rank());
  const Expr sum = Read(c.builder.Reduce(terms, ir::Combine::kSum, {axis}));
  c.Output(c.builder.Map(x->dtype, Select(Equal(sum, 0), 0, Read(x) / (p == 1 ? sum : Sqrt(sum)))));
}

void Dropout(LoweringContext& c) {
  Value x = c.input(0);
  if (c.has_input(2) && c.ScalarDim(2) != 0) {
    ONNXCL_SUPPORTED(c.has_input(1) && c.Pinned(1).ToDoubles() == std::vector<double>{0},
                     "training_mode is supported only with a ratio of 0");
  }
  c.Output(x);
  c.Output(1, c.builder.Full(c.opset() < 10 ? x->dtype : DType::kBool, x->shape, 1));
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
      Device("MeanVarianceNormalization", 9, MeanVarianceNormalization, "axes"),
      Device("LpNormalization", 1, LpNormalization, "axis p=1|2"),
      Device("Dropout", 1, Dropout, "is_test ratio seed").Inputs(3).Outputs(2),

      Device("SkipLayerNormalization", 1, SkipLayerNormalization, "epsilon")
          .Inputs(5)
          .Outputs(4)
          .In(kMicrosoftDomain),
      Device("SkipSimplifiedLayerNormalization", 1, SkipLayerNormalization, "epsilon")
          .Inputs(4)
          .Outputs(4)
          .In(kMicrosoftDomain),
      Device("EmbedLayerNormalization", 1, EmbedLayerNormalization, "epsilon mask_index_type")
          .Inputs(9)
          .Outputs(3)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
