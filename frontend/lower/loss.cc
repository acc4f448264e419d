#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

Value NegativeLogLikelihood(LoweringContext& context, Value log_probabilities) {
  Builder& builder = context.builder;
  const Value labels = context.input(1);
  const DType dtype = log_probabilities->dtype;
  const DType real = ComputeType(dtype);
  RequireRankAtLeast(log_probabilities, 2, "the input");
  const Dim classes = log_probabilities->shape[1];
  Shape shape = log_probabilities->shape;
  shape.erase(shape.begin() + 1);
  ONNXCL_REQUIRE(labels->shape == shape, "expected labels of shape ", FormatShape(shape));

  const Expr label = Cast(Read(labels), DType::kInt64);
  const Expr is_ignored = context.node.Has("ignore_index")
                              ? Equal(label, context.node.Int("ignore_index"))
                              : ir::IntConstant(DType::kBool, 0);
  const Expr index =
      Check(is_ignored | ((label >= 0) & (label < ir::Size(classes, DType::kInt64))), label);
  Expr weight = ir::FloatConstant(real, 1);
  if (context.has_input(2)) {
    ONNXCL_REQUIRE(context.input(2)->shape == Shape{classes}, "expected a weight for each class");
    weight = ir::Fetch(context.input(2), {index});
  }
  std::vector<Expr> chosen = ir::Coordinates(labels->rank());
  chosen.insert(chosen.begin() + 1, index);
  const Expr loss = Select(is_ignored, 0, -ir::Fetch(log_probabilities, chosen) * weight);

  const std::string reduction = context.node.String("reduction", "mean");
  if (reduction == "none") return builder.Map(dtype, shape, loss);
  const auto total = [&](const Expr& term) {
    return ReadScalar(builder, builder.Reduce(builder.Map(real, shape, term), ir::Combine::kSum,
                                              AxisRange(0, labels->rank())));
  };
  if (reduction == "sum") return builder.Map(dtype, {}, total(loss));
  ONNXCL_SUPPORTED(reduction == "mean", "unknown reduction '", reduction, "'");
  return builder.Map(dtype, {}, total(loss) / total(Select(is_ignored, 0, weight)));
}

void LowerNegativeLogLikelihoodLoss(LoweringContext& context) {
  context.Output(NegativeLogLikelihood(context, context.input(0)));
}

void LowerSoftmaxCrossEntropyLoss(LoweringContext& context) {
  const Value log_probabilities = context.builder.Softmax(context.input(0), {1}, true);
  if (context.has_output(0)) context.Output(0, NegativeLogLikelihood(context, log_probabilities));
  if (context.has_output(1)) context.Output(1, log_probabilities);
}

// What an optimiser knows about one tensor.
struct Step {
  Expr rate;
  Expr iteration;
  Expr x;
  // With the regulariser's gradient added.
  Expr gradient;
  std::vector<Expr> state;
};

// Gives the new x, then the new state.
using Update = std::vector<Expr> (*)(const SourceNode& node, const Step& step);

std::vector<Expr> Adagrad(const SourceNode& node, const Step& step) {
  const Expr rate = step.rate / (1 + step.iteration * node.Float("decay_factor", 0));
  const Expr squares = step.state[0] + step.gradient * step.gradient;
  return {step.x - rate * step.gradient / (Sqrt(squares) + node.Float("epsilon", 1e-6F)), squares};
}

std::vector<Expr> Momentum(const SourceNode& node, const Step& step) {
  const std::string mode = node.String("mode");
  ONNXCL_SUPPORTED(mode == "standard" || mode == "nesterov", "unknown mode '", mode, "'");
  const float alpha = node.Float("alpha");
  const Expr push = Select(step.iteration > 0, node.Float("beta") * step.gradient, step.gradient);
  const Expr velocity = alpha * step.state[0] + push;
  const Expr direction = mode == "standard" ? velocity : step.gradient + alpha * velocity;
  return {step.x - step.rate * direction, velocity};
}

std::vector<Expr> Adam(const SourceNode& node, const Step& step) {
  const double alpha = node.Float("alpha", 0.9F);
  const double beta = node.Float("beta", 0.999F);
  const Expr mean = alpha * step.state[0] + (1 - alpha) * step.gradient;
  const Expr squares = beta * step.state[1] + (1 - beta) * step.gradient * step.gradient;
  const Expr correction = Sqrt(1 - Pow(beta, step.iteration)) / (1 - Pow(alpha, step.iteration));
  const Expr rate = step.rate * Select(step.iteration > 0, correction, 1);
  const Expr x = step.x - rate * mean / (Sqrt(squares) + node.Float("epsilon", 1e-6F));
  return {(1 - node.Float("norm_coefficient_post", 0)) * x, mean, squares};
}

// After the rate and the iteration come all tensors, all gradients, then each kind of state.
template <Update kUpdate, int kStates>
void LowerOptimiser(LoweringContext& context) {
  Builder& builder = context.builder;
  const int count = (context.input_count() - 2) / (kStates + 2);
  ONNXCL_REQUIRE(count > 0 && context.input_count() == 2 + count * (kStates + 2),
                 "the number of inputs is wrong");
  for (int tensor = 0; tensor < count; ++tensor) {
    const auto part = [&](int kind) { return Read(context.input(2 + kind * count + tensor)); };
    const DType dtype = part(0).dtype();
    Step step = {Cast(ReadScalar(builder, context.input(0)), dtype),
                 Cast(ReadScalar(builder, context.input(1)), dtype), part(0),
                 part(0) * context.node.Float("norm_coefficient", 0) + part(1)};
    for (int kind = 0; kind < kStates; ++kind) step.state.push_back(part(2 + kind));
    int output = tensor;
    for (const Expr& result : kUpdate(context.node, step)) {
      if (context.has_output(output)) context.Output(output, builder.Map(dtype, result));
      output += count;
    }
  }
}

}  // namespace

OpRows LossOps() {
  return {
      Device("NegativeLogLikelihoodLoss", 12, LowerNegativeLogLikelihoodLoss,
             "ignore_index reduction=none|sum|mean")
          .Inputs(3),
      Device("SoftmaxCrossEntropyLoss", 12, LowerSoftmaxCrossEntropyLoss,
             "ignore_index reduction=none|sum|mean")
          .Inputs(3)
          .Outputs(2),
      Device("Adagrad", 1, LowerOptimiser<Adagrad, 1>, "decay_factor epsilon norm_coefficient")
          .Inputs(kAnyNumber)
          .Outputs(kAnyNumber)
          .In(kTrainingDomain),
      Device("Momentum", 1, LowerOptimiser<Momentum, 1>,
             "alpha beta mode=standard|nesterov norm_coefficient")
          .Inputs(kAnyNumber)
          .Outputs(kAnyNumber)
          .In(kTrainingDomain),
      Device("Adam", 1, LowerOptimiser<Adam, 2>,
             "alpha beta epsilon norm_coefficient norm_coefficient_post")
          .Inputs(kAnyNumber)
          .Outputs(kAnyNumber)
          .In(kTrainingDomain),
  };
}

}  // namespace onnxcl::frontend
