#include "frontend/lower/activation.h"

#include <algorithm>
#include <numbers>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::ExprOp;
using Formula = Expr (*)(const SourceNode& node, const Expr& x);

template <Formula kFormula>
void Activation(LoweringContext& c) {
  Value x = c.input(0);
  c.Output(c.builder.Map(x->dtype, kFormula(c.node, Read(x))));
}

Expr Expm1(const Expr& x) { return Apply(ExprOp::kExpm1, {x}); }

Expr ExactGelu(const Expr& x) {
  return x * 0.5 * (Apply(ExprOp::kErf, {x * (1 / std::numbers::sqrt2)}) + 1);
}

Expr Relu(const SourceNode&, const Expr& x) { return Max(x, 0); }
Expr Sigmoid(const SourceNode&, const Expr& x) { return ir::Sigmoid(x); }
Expr Softsign(const SourceNode&, const Expr& x) { return x / (Abs(x) + 1); }
Expr HardSwish(const SourceNode&, const Expr& x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Expr SoftplusOp(const SourceNode&, const Expr& x) { return Softplus(x); }
Expr TanhOp(const SourceNode&, const Expr& x) { return Tanh(x); }
Expr Clip(const SourceNode& node, const Expr& x) {
  return Clamp(x, node.Float("min"), node.Float("max"));
}
Expr Mish(const SourceNode&, const Expr& x) { return x * Tanh(Softplus(x)); }

Expr LeakyRelu(const SourceNode& node, const Expr& x) {
  return Select(x < 0, x * node.Float("alpha", 0.01F), x);
}

Expr ThresholdedRelu(const SourceNode& node, const Expr& x) {
  return Select(x > node.Float("alpha", 1), x, 0);
}

Expr Elu(const SourceNode& node, const Expr& x) {
  return Select(x < 0, Expm1(x) * node.Float("alpha", 1), x);
}

Expr Celu(const SourceNode& node, const Expr& x) {
  const float alpha = node.Float("alpha", 1);
  return Select(x < 0, Expm1(x / alpha) * alpha, x);
}

Expr Selu(const SourceNode& node, const Expr& x) {
  const bool is_old = node.opset < 6;
  const float alpha = node.Float("alpha", is_old ? 1.6732F : 1.67326319F);
  return Select(x > 0, x, Expm1(x) * alpha) * node.Float("gamma", is_old ? 1.0507F : 1.05070102F);
}

Expr HardSigmoid(const SourceNode& node, const Expr& x) {
  return Clamp(x * node.Float("alpha", 0.2F) + node.Float("beta", 0.5F), 0, 1);
}

Expr Swish(const SourceNode& node, const Expr& x) {
  return x * ir::Sigmoid(x * node.Float("alpha", 1));
}

Expr QuickGelu(const SourceNode& node, const Expr& x) {
  return x * ir::Sigmoid(x * node.Float("alpha", 1.702F));
}

Expr Affine(const SourceNode& node, const Expr& x) {
  return x * node.Float("alpha", 1) + node.Float("beta", 0);
}

Expr Scale(const SourceNode& node, const Expr& x) { return x * node.Float("scale", 1); }

Expr ScaledTanh(const SourceNode& node, const Expr& x) {
  return Tanh(x * node.Float("beta")) * node.Float("alpha");
}

Expr ParametricSoftplus(const SourceNode& node, const Expr& x) {
  return Softplus(x * node.Float("beta")) * node.Float("alpha");
}

Expr Shrink(const SourceNode& node, const Expr& given) {
  const Expr x = IsFloat(given.dtype()) ? given : Cast(given, DType::kFloat32);
  const float bias = node.Float("bias", 0);
  const float threshold = node.Float("lambd", 0.5F);
  return Select(x < -threshold, x + bias, Select(x > threshold, x - bias, 0));
}

Expr Gelu(const SourceNode& node, const Expr& x) {
  return node.String("approximate", "none") == "none" ? ExactGelu(x) : TanhGelu(x);
}

template <Formula kFormula>
void GatedActivation(LoweringContext& c) {
  Value gate = c.input(0);
  ONNXCL_REQUIRE(c.input(1)->shape == gate->shape, "the gate and the value differ in shape");
  c.Output(c.builder.Map(gate->dtype, kFormula(c.node, Read(gate)) * Read(c.input(1))));
}

Expr WithBias(LoweringContext& c) {
  return c.has_input(1) ? Read(c.input(0)) + Read(c.input(1)) : Read(c.input(0));
}

void BiasGelu(LoweringContext& c) {
  c.Output(c.builder.Map(c.input(0)->dtype, ExactGelu(WithBias(c))));
}
void FastGelu(LoweringContext& c) {
  c.Output(c.builder.Map(c.input(0)->dtype, TanhGelu(WithBias(c))));
}

void BiasSplitGelu(LoweringContext& c) {
  Value sum = c.builder.Map(c.input(0)->dtype, WithBias(c));
  RequireRankAtLeast(sum, 1, "the input");
  const Dim half = sum->shape.back() / 2;
  const Expr gate = ExactGelu(Read(c.builder.SliceAxis(sum, -1, half, half)));
  c.Output(c.builder.Map(sum->dtype, Read(c.builder.SliceAxis(sum, -1, 0, half)) * gate));
}

void ImageScaler(LoweringContext& c) {
  Value x = c.input(0);
  const std::vector<float> given = c.node.Floats("bias", {0});
  Value bias = c.builder.Constant(Tensor::FromDoubles(
      x->dtype, {std::ssize(given)}, std::vector<double>(given.begin(), given.end())));
  c.Output(AddChannelBias(c.builder, c.builder.Map(x->dtype, Scale(c.node, Read(x))), bias));
}

void PRelu(LoweringContext& c) {
  Value x = c.input(0);
  Value slope = c.input(1);
  if (c.opset() < 7 && slope->rank() == 1 && x->rank() > 1) {
    slope = c.builder.AlongAxis(slope, 1, x->rank());
  }
  c.Output(c.builder.Map(x->dtype, Select(Read(x) < 0, Read(x) * Read(slope), Read(x))));
}

struct Fusable {
  std::string_view name;
  Formula formula;
  // In the order of activation_params.
  std::vector<std::string> parameters;
};

// `x` through the fused activation, which reads its parameters as if it were a node of its own.
Expr ApplyFused(const SourceNode& node, const Expr& x) {
  static const std::vector<Fusable> known = {
      {"Celu", Celu, {"alpha"}},
      {"Clip", Clip, {"min", "max"}},
      {"Elu", Elu, {"alpha"}},
      {"HardSigmoid", HardSigmoid, {"alpha", "beta"}},
      {"HardSwish", HardSwish, {}},
      {"LeakyRelu", LeakyRelu, {"alpha"}},
      {"ParametricSoftplus", ParametricSoftplus, {"alpha", "beta"}},
      {"Relu", Relu, {}},
      {"ScaledTanh", ScaledTanh, {"alpha", "beta"}},
      {"Selu", Selu, {"alpha", "gamma"}},
      {"Sigmoid", Sigmoid, {}},
      {"Softplus", SoftplusOp, {}},
      {"Softsign", Softsign, {}},
      {"Tanh", TanhOp, {}},
      {"ThresholdedRelu", ThresholdedRelu, {"alpha"}},
  };
  const std::string name = node.String("activation", "");
  if (name.empty()) return x;
  const auto found = std::ranges::find(known, name, &Fusable::name);
  ONNXCL_SUPPORTED(found != known.end(), "the activation '", name, "' is not supported");
  SourceNode own{.opset = NewestOpset(kOnnxDomain)};
  const std::vector<float> listed = node.Floats("activation_params");
  ONNXCL_REQUIRE(listed.size() <= found->parameters.size(), name,
                 " has too many activation_params");
  for (size_t i = 0; i < found->parameters.size(); ++i) {
    const std::string& parameter = found->parameters[i];
    if (i < listed.size()) {
      own.attributes.push_back({parameter, listed[i]});
    } else if (node.Has("activation_" + parameter)) {
      own.attributes.push_back({parameter, node.Float("activation_" + parameter)});
    }
  }
  return found->formula(own, x);
}

}  // namespace

// In this form it neither overflows nor loses small values.
Expr Softplus(const Expr& x) { return Max(x, 0) + Apply(ExprOp::kLog1p, {Exp(-Abs(x))}); }

Expr TanhGelu(const Expr& x) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (Tanh((x + x * x * x * 0.044715) * kRootOfTwoOverPi) + 1);
}

Value WithFusedActivation(LoweringContext& context, Value x) {
  return context.builder.Map(x->dtype, x->shape, ApplyFused(context.node, Read(x)));
}

void CheckFusedActivation(const SourceNode& node) { ApplyFused(node, ir::Result(DType::kFloat32)); }

OpRows ActivationOps() {
  return {
      Device("Celu", 12, Activation<Celu>, "alpha"),
      Device("Elu", 1, Activation<Elu>, "alpha"),
      Device("GeGLU", 29, GatedActivation<Gelu>, "approximate=none|tanh").Inputs(2),
      Device("Gelu", 20, Activation<Gelu>, "approximate=none|tanh"),
      Device("HardSigmoid", 1, Activation<HardSigmoid>, "alpha beta"),
      Device("HardSwish", 14, Activation<HardSwish>),
      Device("LeakyRelu", 1, Activation<LeakyRelu>, "alpha"),
      Device("Mish", 18, Activation<Mish>),
      Device("PRelu", 1, PRelu).Inputs(2),
      Device("Relu", 1, Activation<Relu>),
      Device("Selu", 1, Activation<Selu>, "alpha gamma"),
      Device("Shrink", 9, Activation<Shrink>, "bias lambd"),
      Device("Sigmoid", 1, Activation<Sigmoid>),
      Device("Softplus", 1, Activation<SoftplusOp>),
      Device("Softsign", 1, Activation<Softsign>),
      Device("SwiGLU", 28, GatedActivation<Swish>, "alpha").Inputs(2),
      Device("Swish", 24, Activation<Swish>, "alpha"),
      Device("ThresholdedRelu", 1, Activation<ThresholdedRelu>, "alpha"),

      // Withdrawn from the standard, but in models converted from Core ML and Keras.
      Device("Affine", 1, Activation<Affine>, "alpha beta"),
      Device("ImageScaler", 1, ImageScaler, "bias scale"),
      Device("ParametricSoftplus", 1, Activation<ParametricSoftplus>, "alpha beta"),
      Device("Scale", 1, Activation<Scale>, "scale"),
      Device("ScaledTanh", 1, Activation<ScaledTanh>, "alpha beta"),

      Device("BiasGelu", 1, BiasGelu).Inputs(2).In(kMicrosoftDomain),
      Device("BiasSplitGelu", 1, BiasSplitGelu).Inputs(2).In(kMicrosoftDomain),
      Device("FastGelu", 1, FastGelu).Inputs(2).In(kMicrosoftDomain),
      Device("Gelu", 1, Activation<Gelu>).In(kMicrosoftDomain),
      Device("QuickGelu", 1, Activation<QuickGelu>, "alpha").In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
