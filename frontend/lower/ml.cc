#include <algorithm>
#include <numbers>
#include <numeric>
#include <unordered_map>

#include "frontend/host_ops/forest.h"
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

Expr Probit(const Expr& probability) {
  const Expr x = probability * 2 - 1;
  const Expr log = Log((1 - x) * (1 + x));
  const Expr middle = log / 2 + 2 / (std::numbers::pi * kWinitzkiConstant);
  const Expr size = Sqrt((Sqrt(middle * middle - log / kWinitzkiConstant) - middle) * 2);
  return Select(x < 0, -size, size);
}

Value TransformScores(LoweringContext& context, Value scores) {
  Builder& builder = context.builder;
  const Expr x = Read(scores);
  switch (ReadPostTransform(context.node)) {
    case PostTransform::kNone:
      return scores;
    case PostTransform::kSoftmax:
      return builder.Softmax(scores, {1});
    case PostTransform::kLogistic:
      return builder.Map(kFloat, Sigmoid(x));
    case PostTransform::kSoftmaxZero:
      return builder.Softmax(builder.Map(kFloat, Select(Abs(x) <= kZeroScore,
                                                        ir::IdentityOf(Combine::kMax, kFloat), x)),
                             {1});
    default:
      return builder.Map(kFloat, Probit(x));
  }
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

Value Samples(LoweringContext& context) {
  Builder& builder = context.builder;
  return builder.Cast(builder.ToRank(context.input(0), 2), kFloat);
}

Value MatrixAttribute(LoweringContext& context, std::string_view name, Dim rows, Dim columns) {
  const Tensor values = FloatVector(context.node.Floats(name));
  ONNXCL_REQUIRE(rows * columns == values.size(), std::string(name), " has ", values.size(),
                 " entries, not ", rows.actual(), " rows of ", columns.actual());
  return context.builder.Reshape(context.builder.Constant(values), {rows, columns});
}

// x times the transposed `weights`, plus the attribute `offsets`.
Value Affine(LoweringContext& context, Value x, Value weights, std::string_view offsets) {
  Builder& builder = context.builder;
  const Value sums = builder.MatMul(x, builder.SwapAxes(weights, 0, 1));
  const Tensor intercepts = FloatVector(context.node.Floats(offsets, {0}));
  return builder.Map(kFloat, sums->shape, Read(sums) + ReadPerFeature(builder, intercepts));
}

Value LinearScores(LoweringContext& context, Dim targets, std::string_view offsets = "intercepts") {
  const Value x = Samples(context);
  return Affine(context, x, MatrixAttribute(context, "coefficients", targets, x->shape[1]),
                offsets);
}

void LowerLinearRegressor(LoweringContext& context) {
  context.Output(TransformScores(context, LinearScores(context, context.node.Int("targets", 1))));
}

void CheckLinearClassifier(const SourceNode& node) {
  const int64_t classes = ClassLabels(node).size();
  ONNXCL_SUPPORTED(classes >= 2 && std::ssize(node.Floats("intercepts")) == classes,
                   "needs two or more labels, and an intercept for each");
}

// For string labels, this gives their positions. multi_class only says how the model was trained.
void LowerLinearClassifier(LoweringContext& context) {
  const Tensor labels = ClassLabels(context.node);
  std::vector<int64_t> numbers(labels.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  if (labels.dtype() != DType::kString) numbers = labels.ToInts();
  const Value scores = LinearScores(context, labels.size());
  context.Output(0, BestLabels(context.builder, scores, numbers));
  context.Output(1, TransformScores(context, scores));
}

std::vector<Datum> NameClasses(const SourceNode& node, Span<Datum> inputs) {
  const Tensor labels = ClassLabels(node);
  const Tensor& positions = inputs[inputs.size() - 2].tensor;
  StringWriter names(node, positions.extents());
  for (int64_t i = 0; i < positions.size(); ++i) names.Set(i, labels.string(positions.GetInt(i)));
  return {names.tensor(), inputs.back()};
}

// Of each sample with each support vector.
Value KernelValues(LoweringContext& context, Dim count) {
  Builder& builder = context.builder;
  const Value x = Samples(context);
  const Value vectors = MatrixAttribute(context, "support_vectors", count, x->shape[1]);
  const std::string kind = context.node.String("kernel_type", "LINEAR");
  std::vector<float> parameters = context.node.Floats("kernel_params");
  parameters.resize(3);
  const float gamma = parameters[0];
  if (kind == "RBF") {
    // From the differences, as the expanded square would cancel.
    const Expr gap = Read(builder.Unsqueeze(x, 1)) - Read(vectors);
    const Value squares = builder.Reduce(builder.Map(kFloat, gap * gap), Combine::kSum, {2});
    return builder.Squeeze(builder.Map(kFloat, Exp(Read(squares) * -gamma)), 2);
  }
  const Value products = builder.MatMul(x, builder.SwapAxes(vectors, 0, 1));
  if (kind == "LINEAR") return products;
  const Expr shifted = Read(products) * gamma + parameters[1];
  return builder.Map(kFloat, kind == "POLY" ? Pow(shifted, parameters[2]) : Tanh(shifted));
}

void LowerSvmRegressor(LoweringContext& context) {
  const int64_t count = context.node.Int("n_supports", 0);
  Value y = count == 0 ? LinearScores(context, 1, "rho")
                       : Affine(context, KernelValues(context, count),
                                MatrixAttribute(context, "coefficients", 1, count), "rho");
  if (context.node.Flag("one_class")) {
    y = context.builder.Map(kFloat, Select(Read(y) > 0, ir::FloatConstant(kFloat, 1), -1));
  }
  context.Output(y);
}

// One decision value for each pair of classes, or without support vectors for each class. A vector
// has a coefficient against each class but its own.
void LowerSvmDecisions(LoweringContext& context) {
  Builder& builder = context.builder;
  const int64_t classes = ClassLabels(context.node).size();
  if (context.node.Floats("support_vectors").empty())
    return context.Output(LinearScores(context, classes, "rho"));
  const std::vector<int64_t> counts = context.node.Ints("vectors_per_class");
  ONNXCL_REQUIRE(classes >= 2 && std::ssize(counts) == classes &&
                     std::ssize(context.node.Floats("rho")) == classes * (classes - 1) / 2,
                 "needs a count of vectors for each class, and a rho for each pair");
  const auto most = std::ssize(context.node.Floats("coefficients"));
  std::vector<int64_t> owners;
  std::vector<int64_t> firsts;
  std::vector<int64_t> seconds;
  for (int64_t first = 0; first < classes; ++first) {
    ONNXCL_REQUIRE(counts[first] >= 0 && counts[first] <= most - std::ssize(owners),
                   "vectors_per_class is out of range");
    owners.insert(owners.end(), counts[first], first);
    for (int64_t second = first + 1; second < classes; ++second) {
      firsts.push_back(first);
      seconds.push_back(second);
    }
  }
  const Dim count = std::ssize(owners);
  const auto by_pair = [&](Span<int64_t> values) {
    return Read(builder.Unsqueeze(builder.Constant(IntVector(values)), 1));
  };
  const Expr owner = Read(builder.Constant(IntVector(owners)));
  const Expr is_first = Equal(owner, by_pair(firsts));
  const Expr coefficient =
      ir::Fetch(MatrixAttribute(context, "coefficients", classes - 1, count),
                {Select(is_first, by_pair(seconds) - 1, by_pair(firsts)), ir::Coordinate(1)});
  const Value weights =
      builder.Map(kFloat, {std::ssize(firsts), count},
                  Select(is_first | Equal(owner, by_pair(seconds)), coefficient, 0));
  context.Output(Affine(context, KernelValues(context, count), weights, "rho"));
}

void LowerOneHotEncoder(LoweringContext& context) {
  Builder& builder = context.builder;
  const Expr x = Cast(Read(builder.Unsqueeze(context.input(0), -1)), DType::kInt64);
  const std::vector<int64_t> categories = context.node.Ints("cats_int64s");
  ONNXCL_REQUIRE(!categories.empty(), "numbers need cats_int64s");
  const Value flags = builder.Map(kFloat, Equal(x, Read(builder.Constant(IntVector(categories)))));
  if (context.node.Flag("zeros", true)) return context.Output(flags);
  context.Output(builder.Map(
      kFloat, Check(Read(builder.Reduce(flags, Combine::kMax, {-1})) > 0, Read(flags))));
}

std::vector<Datum> OneHotOfStrings(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  const std::vector<std::string> categories = node.Strings("cats_strings");
  ONNXCL_REQUIRE(!categories.empty(), "strings need cats_strings");
  Extents extents = x.extents();
  extents.push_back(std::ssize(categories));
  Tensor y = BoundedTensor(node, kFloat, extents);
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto found = std::ranges::find(categories, x.string(i));
    ONNXCL_REQUIRE(found != categories.end() || node.Flag("zeros", true), "'", x.string(i),
                   "' is in no category");
    if (found != categories.end()) y.SetInt(i * extents.back() + (found - categories.begin()), 1);
  }
  return {y};
}

// Each input is cut, or filled with zeros, to its stated width.
void LowerFeatureVectorizer(LoweringContext& context) {
  Builder& builder = context.builder;
  const std::vector<int64_t> widths = context.node.Ints("inputdimensions");
  std::vector<Value> parts = context.inputs();
  ONNXCL_REQUIRE(widths.size() == parts.size(), "inputdimensions needs an entry for each input");
  for (size_t i = 0; i < parts.size(); ++i) {
    Value x = builder.ToRank(parts[i], std::max(parts[i]->rank(), 2));
    x = builder.Reshape(x, {x->shape[0], Product(SubShape(x->shape, 1, x->rank()))});
    const Expr element = Cast(ir::Fetch(x, ir::Coordinates(2)), kFloat);
    parts[i] = builder.Map(kFloat, {x->shape[0], widths[i]},
                           Select(ir::Coordinate(1) < ir::Size(x->shape[1]), element, 0));
  }
  context.Output(builder.Concat(parts, 1));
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

// Strings become numbers, and numbers strings.
Tensor Translate(const SourceNode& node, const Tensor& x, const Tensor& strings,
                 const Tensor& numbers) {
  return x.dtype() == DType::kString ? LookUp(node, x, strings, numbers)
                                     : LookUp(node, x, numbers, strings);
}

std::vector<Datum> CategoryMapper(const SourceNode& node, Span<Datum> inputs) {
  return {Translate(node, RequiredTensor(inputs, 0), StringVector(node.Strings("cats_strings")),
                    IntVector(node.Ints("cats_int64s")))};
}

std::vector<Datum> FirstLabelEncoder(const SourceNode& node, Span<Datum> inputs) {
  const Tensor classes = StringVector(node.Strings("classes_strings"));
  std::vector<int64_t> positions(classes.size());
  std::iota(positions.begin(), positions.end(), 0);
  return {Translate(node, RequiredTensor(inputs, 0), classes, IntVector(positions))};
}

}  // namespace

#define TRANSFORMS " post_transform=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"
#define KERNEL " coefficients kernel_params kernel_type=LINEAR|POLY|RBF|SIGMOID rho support_vectors"
#define TREES                                                                              \
  " base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates " \
  "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "    \
  "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor" TRANSFORMS

OpRows MlOps() {
  constexpr std::string_view kLinearClassifier =
      "classlabels_ints classlabels_strings coefficients intercepts multi_class" TRANSFORMS;
  constexpr std::string_view kOneHotEncoder = "cats_int64s cats_strings zeros";
  OpRows rows = {
      Device("ArrayFeatureExtractor", 1, LowerArrayFeatureExtractor).Inputs(2).WithStrings(),
      Device("Binarizer", 1, LowerBinarizer, "threshold"),
      Device("Scaler", 1, LowerScaler, "offset scale"),
      Device("Normalizer", 1, LowerNormalizer, "norm=MAX|L1|L2"),
      Device("Imputer", 1, LowerImputer,
             "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"),
      Device("FeatureVectorizer", 1, LowerFeatureVectorizer, "inputdimensions").Inputs(kAnyNumber),
      Device("OneHotEncoder", 1, LowerOneHotEncoder, kOneHotEncoder),
      Host("OneHotEncoder", 1, OneHotOfStrings, kOneHotEncoder),
      Host("LabelEncoder", 1, FirstLabelEncoder, "classes_strings default_int64 default_string")
          .Until(1),
      Host("LabelEncoder", 2, LabelEncoder,
           "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
           "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"),
      Host("CategoryMapper", 1, CategoryMapper,
           "cats_int64s cats_strings default_int64 default_string"),
      {.name = "ZipMap",
       .attributes = "classlabels_int64s classlabels_strings",
       .kind = OpRow::Kind::kImport},

      Device("LinearRegressor", 1, LowerLinearRegressor,
             "coefficients intercepts targets" TRANSFORMS),
      Device("LinearClassifier", 1, LowerLinearClassifier, kLinearClassifier)
          .Outputs(2)
          .CheckedBy(CheckLinearClassifier),
      Host("LinearClassifier", 1, NameClasses, kLinearClassifier)
          .After(LowerLinearClassifier, 2)
          .Outputs(2)
          .CheckedBy(CheckLinearClassifier),
      Device("SVMRegressor", 1, LowerSvmRegressor,
             "n_supports one_class post_transform=NONE" KERNEL),
      Host("SVMClassifier", 1, FinishSvmClassifier,
           "classlabels_ints classlabels_strings prob_a prob_b vectors_per_class" KERNEL TRANSFORMS)
          .After(LowerSvmDecisions, 1)
          .Outputs(2),
      Host("TreeEnsemble", 5, RegressByTrees,
           "aggregate_function=0|1|2|3 leaf_targetids leaf_weights membership_values n_targets "
           "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
           "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
           "nodes_truenodeids post_transform=0|1|2|3|4 tree_roots")
          .PreparedBy(ReadTreeEnsemble),
      Host("TreeEnsembleRegressor", 1, RegressByTrees,
           "aggregate_function n_targets target_ids target_nodeids target_treeids target_weights "
           "target_weights_as_tensor" TREES)
          .PreparedBy(ReadTreeRegressor),
      Host("TreeEnsembleClassifier", 1, ClassifyByTrees,
           "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
           "classlabels_int64s classlabels_strings" TREES)
          .Outputs(2)
          .PreparedBy(ReadTreeClassifier),
  };
  for (OpRow& row : rows) row = row.In(kMlDomain);
  return rows;
}

}  // namespace onnxcl::frontend
