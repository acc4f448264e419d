#include <limits>

#include "frontend/lower/activation.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "frontend/lower/quantized.h"

// Ops in which each token is multiplied by a few chosen matrices out of many.
namespace onnxcl::frontend {
namespace {

using ir::Coordinate;
using ir::Size;

// The work as one row for each choice of each token. Where choices must repeat, the rows are sorted
// by expert, so that neighbours share its weights.
class Assignments {
 public:
  // `choices` is [tokens, count].
  Assignments(Builder& builder, Value choices, Dim experts)
      : builder_(builder), count_(choices->shape[1]), tokens_(choices->shape[0]) {
    const Expr choice = Cast(Read(builder.Reshape(choices, {choices->size()})), DType::kInt64);
    experts_ = builder.Map(DType::kInt32, {choices->size()},
                           Check((choice >= 0) & (choice < Size(experts, DType::kInt64)), choice));
    if (choices->size() <= experts * 2) return;
    order_ = builder.Sort(experts_, 0, false, choices->size());
    experts_ = builder.Map(DType::kInt32, order_->shape, Fetch(experts_, {Read(order_)}));
  }

  Value experts() const { return experts_; }

  // From a row for each token to one for each choice.
  Value Spread(Value x) const {
    const Expr choice =
        order_ != nullptr ? Cast(Fetch(order_, {Coordinate(0)}), DType::kInt32) : Coordinate(0);
    return builder_.Map(x->dtype, {experts_->size(), x->shape[1]},
                        Fetch(x, {choice / Size(count_), Coordinate(1)}));
  }

  // Adds each row's own row of `bias`, which may be null.
  Value WithBias(Value y, Value bias, Dim experts) const {
    if (bias == nullptr) return y;
    ONNXCL_REQUIRE((bias->shape == Shape{experts, y->shape[1]}), "a bias of ",
                   FormatShape(bias->shape), " does not fit its weights");
    const Expr expert = Fetch(experts_, {Coordinate(0)});
    return builder_.Map(y->dtype, y->shape, Read(y) + Fetch(bias, {expert, Coordinate(1)}));
  }

  // Gives [tokens, count, columns].
  Value Collect(Value y) const {
    if (order_ != nullptr) {
      Value places = builder_.Sort(order_, 0, false, order_->size());
      y = builder_.Map(y->dtype, y->shape,
                       Fetch(y, {Fetch(places, {Coordinate(0)}), Coordinate(1)}));
    }
    return builder_.Reshape(y, {tokens_, count_, y->shape[1]});
  }

 private:
  Builder& builder_;
  Dim count_;
  Dim tokens_;
  Value experts_ = nullptr;
  // The choice that each row stands for; null if they are in their own order.
  Value order_ = nullptr;
};

void GroupedMatMul(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  Value w = c.input(1);
  Value choices = c.input(2);
  RequireRank(x, 2, "the input");
  RequireRank(w, 3, "the weights");
  RequireRank(choices, 2, "group_indices");
  ONNXCL_REQUIRE(choices->shape[0] == x->shape[0], "group_indices must have a row for each token");
  if (!c.node.Flag("transB")) w = b.SwapAxes(w, 1, 2);
  const Assignments rows(b, choices, w->shape[0]);
  Value y = b.GroupedMatMul({}, rows.Spread(x), w, rows.experts());
  c.Output(rows.Collect(rows.WithBias(y, c.optional_input(3), w->shape[0])));
}

// Where the inputs of one of an expert's three layers are. MoE has no scales.
struct Layer {
  int weights;
  int bias;
  int scales = -1;
  int zeros = -1;
  const char* own_bits = "";
};

struct Layers {
  Layer gate;
  Layer down;
  Layer up;
};

constexpr Layers kFloatLayers = {{2, 3}, {4, 5}, {6, 7}};
constexpr Layers kQuantizedLayers = {{2, 4, 3, 11, "fc1_expert_weight_bits"},
                                     {5, 7, 6, 12, "fc2_expert_weight_bits"},
                                     {8, 10, 9, 13, "fc3_expert_weight_bits"}};
constexpr int kRouterWeights = 14;

Value QuantizedProduct(LoweringContext& c, const Layer& layer, Value x, Value experts) {
  Builder& b = c.builder;
  Value w = c.input(layer.weights);
  const auto bits =
      static_cast<int>(c.node.Int(layer.own_bits, c.node.Int("expert_weight_bits", 4)));
  const bool has_blocks = c.node.Int("block_size", 0) > 0 && c.input(layer.scales)->rank() == 3;
  const int64_t block = has_blocks ? c.node.Int("block_size") : x->shape[1].Pin();
  ONNXCL_REQUIRE(block > 0, "the experts are empty");
  const Dim blocks = CeilDiv(x->shape[1], block);
  const Shape shape = {w->shape[0], w->shape[1], blocks};
  Value zeros = b.Scalar(DType::kFloat32, 1 << (bits - 1));
  if (Value packed = c.optional_input(layer.zeros)) {
    zeros = b.Reshape(has_blocks ? UnpackRows(b, packed, bits, shape[0] * shape[1], blocks)
                                 : UnpackRows(b, packed, bits, shape[0], shape[1]),
                      shape);
  }
  return b.GroupedMatMul({block, bits}, x, w, experts,
                         {b.Reshape(c.input(layer.scales), shape), zeros});
}

Value ApplyLayer(LoweringContext& c, const Layer& layer, const Assignments& rows, Value x) {
  Value w = c.input(layer.weights);
  RequireRank(w, 3, "the experts' weights");
  ONNXCL_REQUIRE(w->shape[0] == c.input(1)->shape[1],
                 "the router and the weights differ in their number of experts");
  Value y = layer.scales < 0 ? c.builder.GroupedMatMul({}, x, w, rows.experts())
                             : QuantizedProduct(c, layer, x, rows.experts());
  return rows.WithBias(y, c.optional_input(layer.bias), w->shape[0]);
}

Expr SwiGlu(const SourceNode& node, const Expr& gate, const Expr& up) {
  const float limit = node.Float("swiglu_limit", std::numeric_limits<float>::infinity());
  const auto swish = [&](const Expr& x) {
    return x * Sigmoid(x * node.Float("activation_alpha", 1));
  };
  const Expr opening = node.Flag("swiglu_limit_after_activation") ? Min(swish(gate), limit)
                                                                  : swish(Min(gate, limit));
  return opening * (Clamp(up, -limit, limit) + node.Float("activation_beta", 0));
}

// `up` is null unless that layer has weights of its own.
Value Activate(LoweringContext& c, Value gate, Value up) {
  Builder& b = c.builder;
  const std::string kind = c.node.String("activation_type", "relu");
  if (up == nullptr && (kind == "swiglu" || kind == "geglu")) {
    const Dim half = gate->shape[1] / 2;
    ONNXCL_REQUIRE(half * 2 == gate->shape[1], "fused gates need an even number of rows");
    const bool alternates = c.node.Int("swiglu_fusion", 0) != 2;
    up = b.SliceAxis(gate, 1, alternates ? 1 : half, half, alternates ? 2 : 1);
    gate = b.SliceAxis(gate, 1, 0, half, alternates ? 2 : 1);
  }
  const Expr x = Read(gate);
  if (kind == "swiglu") return b.Map(gate->dtype, gate->shape, SwiGlu(c.node, x, Read(up)));
  Expr y = x;
  if (kind == "relu") y = Max(x, 0);
  if (kind == "relu2") y = Max(x, 0) * Max(x, 0);
  if (kind == "silu") y = Silu(x);
  if (kind == "gelu" || kind == "geglu") y = TanhGelu(x);
  return b.Map(gate->dtype, gate->shape, up != nullptr ? y * Read(up) : y);
}

// How much each chosen expert counts, as [tokens, count].
Value MixingWeights(LoweringContext& c, Value logits, Value choices) {
  Builder& b = c.builder;
  const auto chosen = [&](Value x) {
    ONNXCL_REQUIRE(x->shape == logits->shape, "router_weights must have the shape of router_probs");
    return b.Map(logits->dtype, choices->shape, Fetch(x, {Coordinate(0), Read(choices)}));
  };
  const bool normalizes = c.node.Flag("normalize_routing_weights");
  if (!c.has_input(kRouterWeights)) {
    return normalizes ? b.Softmax(chosen(logits), {1}) : chosen(b.Softmax(logits, {1}));
  }
  Value weights = chosen(c.input(kRouterWeights));
  if (!normalizes) return weights;
  const Expr total = Read(b.Reduce(weights, ir::Combine::kSum, {1}));
  return b.Map(weights->dtype, Select(Equal(total, 0), 0, Read(weights) / total));
}

void MixtureOfExperts(LoweringContext& c) {
  Builder& b = c.builder;
  const Layers& layers = c.op_type() == "MoE" ? kFloatLayers : kQuantizedLayers;
  Value input = c.input(0);
  RequireRankAtLeast(input, 2, "the input");
  RequireRank(c.input(1), 2, "router_probs");
  Value logits = b.Cast(c.input(1), ComputeType(input->dtype));
  Value tokens = b.Reshape(input, {logits->shape[0], input->shape.back()});
  Value choices = b.Sort(logits, 1, true, c.node.Int("k", 1));
  const Assignments rows(b, choices, logits->shape[1]);
  Value x = rows.Spread(tokens);
  Value up = c.has_input(layers.up.weights) ? ApplyLayer(c, layers.up, rows, x) : nullptr;
  Value hidden = Activate(c, ApplyLayer(c, layers.gate, rows, x), up);
  Value y = rows.Collect(ApplyLayer(c, layers.down, rows, hidden));
  Value terms =
      b.Map(logits->dtype, Read(y) * Read(b.Unsqueeze(MixingWeights(c, logits, choices), 2)));
  c.Output(b.Reshape(b.Cast(b.Reduce(terms, ir::Combine::kSum, {1}), input->dtype), input->shape));
}

void CheckLayers(const SourceNode& node) {
  const Layer& up = (node.origin->op_type == "MoE" ? kFloatLayers : kQuantizedLayers).up;
  for (const int input : {up.bias, up.scales, up.zeros}) {
    ONNXCL_REQUIRE(input < 0 || !node.HasInput(input) || node.HasInput(up.weights), "input ", input,
                   " needs fc3_experts_weights");
  }
  ONNXCL_REQUIRE(!node.HasInput(up.weights) || node.Int("swiglu_fusion", 0) == 0,
                 "swiglu_fusion excludes fc3_experts_weights");
}

}  // namespace

OpRows ExpertOps() {
  constexpr std::string_view kFloat =
      "activation_alpha activation_beta activation_type=relu|relu2|gelu|silu|identity|swiglu|geglu "
      "k normalize_routing_weights swiglu_fusion=0|1|2 swiglu_limit swiglu_limit_after_activation "
      "use_sparse_mixer=0";
  static const std::string quantized =
      std::string(kFloat) +
      " accuracy_level block_size expert_weight_bits=2|4|8 fc1_expert_weight_bits=2|4|8 "
      "fc2_expert_weight_bits=2|4|8 fc3_expert_weight_bits=2|4|8 quant_type=int "
      "weights_prepacked=-1|0";
  return {
      Device("GroupedMatMul", 29, GroupedMatMul, "transB").Inputs(4),
      Device("MoE", 1, MixtureOfExperts, kFloat)
          .Inputs(8)
          .CheckedBy(CheckLayers)
          .In(kMicrosoftDomain),
      Device("QMoE", 1, MixtureOfExperts, quantized)
          .Inputs(kRouterWeights + 1)
          .CheckedBy(CheckLayers)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
