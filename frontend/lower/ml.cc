#include <unordered_map>

#include "frontend/host_ops/host_ops.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Combine;

constexpr DType kFloat = DType::kFloat32;

Tensor FloatVector(Span<float> values) {
  return Tensor::FromDoubles(kFloat, {std::ssize(values)},
                             std::vector<double>(values.begin(), values.end()));
}

Tensor IntVector(Span<int64_t> values) {
  return Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values);
}

Value TransformScores(Builder& builder, Value scores, const std::string& transform) {
  if (transform == "NONE") return scores;
  if (transform == "SOFTMAX") return builder.Softmax(scores, {1});
  ONNXCL_SUPPORTED(transform == "LOGISTIC", "the post_transform ", transform, " is not supported");
  return builder.Map(scores->dtype, Sigmoid(Read(scores)));
}

Value BestLabels(Builder& builder, Value scores, Span<int64_t> labels) {
  const Value best = builder.Squeeze(
      builder.Reduce(scores, Combine::kMax, {1}, ir::ReduceOp::Gives::kFirstIndex), 1);
  return builder.Map(DType::kInt64, ir::Fetch(builder.Constant(IntVector(labels)), {Read(best)}));
}

// One value for each feature, or one for all.
Expr ReadPerFeature(Builder& builder, const Tensor& values) {
  return Read(builder.Constant(values.size() == 1 ? values.Reshaped({}) : values));
}

void LowerArrayFeatureExtractor(LoweringContext& context) {
  Builder& builder = context.builder;
  Value x = context.input(0);
  if (x->rank() < 2) x = builder.ToRank(x, 2);
  const Value indices = builder.Reshape(context.input(1), {context.input(1)->size()});
  Shape shape = x->shape;
  shape.back() = indices->size();
  std::vector<Expr> source = ir::Coordinates(x->rank());
  source.back() = CheckedIndex(Read(indices), x->shape.back());
  context.Output(builder.Map(x->dtype, shape, ir::Fetch(x, source)));
}

void LowerBinarizer(LoweringContext& context) {
  const Value x = context.input(0);
  const Expr value = IsFloat(x->dtype) ? Read(x) : Cast(Read(x), kFloat);
  context.Output(context.builder.Map(x->dtype, value > context.node.Float("threshold", 0)));
}

void LowerScaler(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  const Expr offset = ReadPerFeature(builder, FloatVector(context.node.Floats("offset", {0})));
  const Expr scale = ReadPerFeature(builder, FloatVector(context.node.Floats("scale", {1})));
  context.Output(builder.Map(kFloat, x->shape, (Cast(Read(x), kFloat) - offset) * scale));
}

void LowerNormalizer(LoweringContext& context) {
  Builder& builder = context.builder;
  const std::string norm = context.node.String("norm", "MAX");
  const Expr x = Cast(Read(context.input(0)), kFloat);
  const Value terms = builder.Map(kFloat, norm == "MAX" ? x : norm == "L1" ? Abs(x) : x * x);
  const Expr total =
      Read(builder.Reduce(terms, norm == "MAX" ? Combine::kMax : Combine::kSum, {-1}));
  context.Output(
      builder.Map(kFloat, Select(Equal(total, 0), x, x / (norm == "L2" ? Sqrt(total) : total))));
}

void LowerImputer(LoweringContext& context) {
  const SourceNode& node = context.node;
  const Value input = context.input(0);
  const Expr x = Read(input);
  Tensor imputed = IntVector(node.Ints("imputed_value_int64s"));
  Expr is_missing = Equal(x, node.Int("replaced_value_int64", 0));
  if (IsFloat(input->dtype)) {
    imputed = FloatVector(node.Floats("imputed_value_floats"));
    const Expr replaced = ir::FloatConstant(input->dtype, node.Float("replaced_value_float", 0));
    is_missing = Equal(x, replaced) | (IsNan(x) & IsNan(replaced));
  }
  const Expr filler = Cast(ReadPerFeature(context.builder, imputed), input->dtype);
  context.Output(context.builder.Map(input->dtype, input->shape, Select(is_missing, filler, x)));
}

Value LinearScores(LoweringContext& context, Dim targets) {
  Builder& builder = context.builder;
  const Value x = builder.Cast(builder.ToRank(context.input(0), 2), kFloat);
  const Value weights = builder.Reshape(
      builder.Constant(FloatVector(context.node.Floats("coefficients"))), {targets, x->shape[1]});
  const Value sums = builder.MatMul(x, builder.SwapAxes(weights, 0, 1));
  const Tensor intercepts = FloatVector(context.node.Floats("intercepts", {0}));
  return builder.Map(kFloat, sums->shape, Read(sums) + ReadPerFeature(builder, intercepts));
}

void LowerLinearRegressor(LoweringContext& context) {
  context.Output(TransformScores(context.builder,
                                 LinearScores(context, context.node.Int("targets", 1)),
                                 context.node.String("post_transform", "NONE")));
}

// multi_class only says how the model was trained.
void LowerLinearClassifier(LoweringContext& context) {
  Builder& builder = context.builder;
  const std::vector<int64_t> labels = context.node.Ints("classlabels_ints");
  ONNXCL_SUPPORTED(labels.size() >= 2 && context.node.Floats("intercepts").size() == labels.size(),
                   "needs two or more integer labels, and an intercept for each");
  const Value scores = LinearScores(context, std::ssize(labels));
  if (context.has_output(0)) context.Output(0, BestLabels(builder, scores, labels));
  if (context.has_output(1)) {
    context.Output(1,
                   TransformScores(builder, scores, context.node.String("post_transform", "NONE")));
  }
}

// The list attribute `prefix` in whichever of its types the node has.
Tensor ReadList(const SourceNode& node, const std::string& prefix) {
  if (node.Has(prefix + "_tensor")) return node.TensorAttribute(prefix + "_tensor");
  if (node.Has(prefix + "_strings")) return StringVector(node.Strings(prefix + "_strings"));
  if (node.Has(prefix + "_floats")) return FloatVector(node.Floats(prefix + "_floats"));
  return IntVector(node.Ints(prefix + "_int64s"));
}

Tensor ReadDefault(const SourceNode& node, DType dtype) {
  if (node.Has("default_tensor")) return node.TensorAttribute("default_tensor");
  if (dtype == DType::kString) return StringVector({node.String("default_string", "_Unused")});
  if (IsFloat(dtype)) return Tensor::FromDoubles(dtype, {1}, {node.Float("default_float", -0.0F)});
  return Tensor::FromInts(dtype, {1}, {node.Int("default_int64", -1)});
}

Tensor LookUp(const SourceNode& node, const Tensor& x, const Tensor& keys, const Tensor& values) {
  const Tensor fallback = ReadDefault(node, values.dtype());
  ONNXCL_REQUIRE(keys.dtype() == x.dtype() && keys.size() == values.size() &&
                     fallback.dtype() == values.dtype() && fallback.size() == 1,
                 "the input, keys, values and default do not fit each other");
  std::unordered_map<std::string, int64_t> places;
  for (int64_t i = 0; i < keys.size(); ++i) places[ElementKey(keys, i)] = i;
  Tensor y = BoundedTensor(node, values.dtype(), x.extents());
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto place = places.find(ElementKey(x, i));
    const bool is_known = place != places.end();
    CopyElement(is_known ? values : fallback, is_known ? place->second : 0, y, i);
  }
  return y;
}

std::vector<Datum> LabelEncoder(const SourceNode& node, Span<Datum> inputs) {
  return {
      LookUp(node, RequiredTensor(inputs, 0), ReadList(node, "keys"), ReadList(node, "values"))};
}

std::vector<Datum> CategoryMapper(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  const Tensor strings = StringVector(node.Strings("cats_strings"));
  const Tensor numbers = IntVector(node.Ints("cats_int64s"));
  return {x.dtype() == DType::kString ? LookUp(node, x, strings, numbers)
                                      : LookUp(node, x, numbers, strings)};
}

}  // namespace

OpRows MlOps() {
  OpRows rows = {
      Device("ArrayFeatureExtractor", 1, LowerArrayFeatureExtractor).Inputs(2).WithStrings(),
      Device("Binarizer", 1, LowerBinarizer, "threshold"),
      Device("Scaler", 1, LowerScaler, "offset scale"),
      Device("Normalizer", 1, LowerNormalizer, "norm=MAX|L1|L2"),
      Device("Imputer", 1, LowerImputer,
             "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"),
      Device("LinearRegressor", 1, LowerLinearRegressor,
             "coefficients intercepts post_transform=NONE|SOFTMAX|LOGISTIC targets"),
      Device("LinearClassifier", 1, LowerLinearClassifier,
             "classlabels_ints coefficients intercepts multi_class "
             "post_transform=NONE|SOFTMAX|LOGISTIC")
          .Outputs(2),
      Host("LabelEncoder", 2, LabelEncoder,
           "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
           "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"),
      Host("CategoryMapper", 1, CategoryMapper,
           "cats_int64s cats_strings default_int64 default_string"),
      Host("TreeEnsemble", 5, TreeEnsemble,
           "aggregate_function=0|1|2|3 leaf_targetids leaf_weights membership_values n_targets "
           "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
           "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
           "nodes_truenodeids post_transform=0|1|2 tree_roots"),
  };
  for (OpRow& row : rows) row = row.In(kMlDomain);
  return rows;
}

}  // namespace onnxcl::frontend
