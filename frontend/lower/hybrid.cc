#include <algorithm>
#include <cmath>

#include "frontend/lower/activation.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

// The layers of hybrid language models, which carry a state of fixed size in place of a cache.
// With a `state_window` of W, the states before and after have a leading axis: those after each of
// the last W tokens, with zeros for tokens that this call did not have.
namespace onnxcl::frontend {
namespace {

using ir::Coordinate;
using ir::Size;

constexpr DType kFloat = DType::kFloat32;
constexpr int kPastState = 3;

// Null if there is none.
Value LatestState(LoweringContext& c) {
  Value past = c.optional_input(kPastState);
  const int64_t window = c.node.Int("state_window", 0);
  if (past == nullptr || window == 0) return past;
  ONNXCL_REQUIRE(past->rank() > 0 && past->shape[0] == window,
                 "past_state does not fit state_window");
  return c.builder.Squeeze(c.builder.SliceAxis(past, 0, window - 1, 1), 0);
}

enum LinearAttentionInput { kDecay = 4, kRate };

void CheckUpdateRule(const SourceNode& node) {
  const std::string rule = node.String("update_rule", "gated_delta");
  ONNXCL_REQUIRE(rule.starts_with("gated") == node.HasInput(kDecay) &&
                     rule.ends_with("delta") == node.HasInput(kRate),
                 "the inputs decay and beta do not fit the update_rule ", rule);
}

// [batch, tokens, heads * size] to [batch, tokens, heads, size].
Value ByHead(Builder& builder, Value x, Dim heads) {
  RequireRank(x, 3, "each input of the tokens");
  ONNXCL_REQUIRE(heads > 0, "the numbers of heads must be positive");
  return builder.Reshape(x, {x->shape[0], x->shape[1], heads, x->shape[2] / heads});
}

void LinearAttention(LoweringContext& c) {
  Builder& b = c.builder;
  const int64_t value_heads = c.node.Int("v_num_heads", 0);
  const Dim heads = value_heads != 0 ? value_heads : c.node.Int("kv_num_heads");
  Value q = ByHead(b, c.input(0), c.node.Int("q_num_heads"));
  Value v = ByHead(b, c.input(2), heads);
  const Dim batch = q->shape[0];
  const Dim tokens = q->shape[1];
  const Dim depth = q->shape[3];
  const Dim width = v->shape[3];
  const Dim output_heads = std::max(q->shape[2], heads);
  RequireRank(c.input(1), 3, "the key");
  Value k = ByHead(b, c.input(1), c.input(1)->shape[2] / depth);
  Value state = LatestState(c);
  if (state == nullptr) state = b.Full(q->dtype, {batch, heads, depth, width}, 0);
  const int64_t window = c.node.Int("state_window", 0);
  if (tokens == 0) {
    c.Output(b.Full(q->dtype, {batch, 0, output_heads * width}, 0));
    c.Output(1,
             window == 0 ? state : b.Full(state->dtype, {window, batch, heads, depth, width}, 0));
    return c.Output(2, b.Full(state->dtype, {batch, 0, heads, depth, width}, 0));
  }

  const bool delta = c.has_input(kRate);
  Value one = b.Scalar(kFloat, 1);
  Value retention = c.has_input(kDecay)
                        ? ByHead(b, b.Map(kFloat, Exp(Read(c.input(kDecay)))), heads)
                        : b.Broadcast(one, {batch, tokens, heads, 1});
  Value rate = b.Broadcast(delta ? c.input(kRate) : one, {batch, tokens, heads});
  float scale = c.node.Float("scale", 0);
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(depth.Pin()));
  const Dim kept = c.has_output(2) ? tokens : window > 1 ? std::min<Dim>(window, tokens) : 1;
  Value rows = b.LinearAttention({delta, scale}, {q, k, v, state, retention, rate}, kept);

  const Dim output_rows = batch * tokens * output_heads;
  Value y = b.Reshape(b.SliceAxis(rows, 0, 0, output_rows), {batch, tokens, output_heads * width});
  c.Output(b.Cast(y, q->dtype));
  Value states = b.Reshape(b.SliceAxis(rows, 0, output_rows, kept * batch * heads * depth),
                           {kept, batch, heads, depth, width});
  states = b.Cast(states, state->dtype);
  c.Output(2, b.SwapAxes(states, 0, 1));
  if (window == 0) return c.Output(1, b.Squeeze(b.SliceAxis(states, 0, kept - 1, 1), 0));
  c.Output(
      1,
      b.Concat({b.Full(state->dtype, {window - kept, batch, heads, depth, width}, 0), states}, 0));
}

// The `history` samples up to each of the last `window` positions of `all`, along its `axis`.
Value StateWindow(Builder& builder, Value all, int axis, Dim history, int64_t window) {
  Shape shape = all->shape;
  shape[axis] = history;
  shape.insert(shape.begin(), window);
  std::vector<Expr> at = ir::Coordinates(all->rank() + 1);
  at.erase(at.begin());
  const Expr start = Coordinate(0) + Size(all->shape[axis] - history - window + 1);
  at[axis] = at[axis] + start;
  return builder.Map(all->dtype, shape, Select(start > 0, Fetch(all, at), 0));
}

void CausalConvWithState(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  Value w = c.input(1);
  const bool channels_last = c.node.Flag("channels_last");
  channels_last ? RequireRankAtLeast(x, 3, "the input") : RequireRank(x, 3, "the input");
  RequireRank(w, 3, "the weights");
  const int time = channels_last ? 1 : 2;
  const int64_t dilation = c.node.Int("dilation", 1);
  ONNXCL_REQUIRE(dilation > 0 && w->shape[2] > 0,
                 "the dilation and the kernel size must be positive");
  const Dim history = (w->shape[2] - 1) * dilation;
  Shape state_shape = x->shape;
  state_shape[time] = history;
  Value past = LatestState(c);
  if (past == nullptr) past = b.Full(x->dtype, state_shape, 0);
  ONNXCL_REQUIRE(past->shape == state_shape, "past_state must be ", FormatShape(state_shape),
                 ", not ", FormatShape(past->shape));
  Value all = b.Concat({past, x}, time);
  const int64_t window = c.node.Int("state_window", 0);
  c.Output(1, window > 0 ? StateWindow(b, all, time, history, window)
                         : b.SliceAxis(all, time, x->shape[time], history));
  if (x->empty()) return c.Output(x);

  if (channels_last)
    all = b.SwapAxes(b.Reshape(all, {x->shape[0], all->shape[1], w->shape[0]}), 1, 2);
  Value y = b.Conv(all, w, {.window = {.dilations = {dilation}}, .groups = w->shape[0].Pin()});
  y = AddChannelBias(b, y, c.optional_input(2));
  if (c.node.String("activation", "none") != "none") y = b.Map(y->dtype, Silu(Read(y)));
  c.Output(b.Reshape(channels_last ? b.SwapAxes(y, 1, 2) : y, x->shape));
}

void LinearAttentionGate(LoweringContext& c) {
  Value a = c.input(0);
  const Expr decay = Read(c.input(2)) * Softplus(Read(a) + Read(c.input(1)));
  c.Output(c.builder.Map(a->dtype, a->shape, decay));
  if (c.has_output(1)) c.Output(1, c.builder.Map(a->dtype, a->shape, Sigmoid(Read(c.input(3)))));
}

void GatedRmsNorm(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  Value scale = c.input(1);
  RequireRankAtLeast(x, 1, "the input");
  RequireRank(scale, 1, "the scale");
  ONNXCL_REQUIRE(c.input(2)->shape == x->shape, "the gate must have the input's shape");
  Shape grouped = x->shape;
  grouped.back() = grouped.back() / scale->shape[0];
  grouped.push_back(scale->shape[0]);
  Value unit =
      b.Norm(b.Reshape(x, grouped), {-1}, c.node.Float("epsilon", 1e-5F), /*center=*/false);
  const Expr gate = Read(b.Reshape(c.input(2), grouped));
  const Expr opening =
      c.node.String("activation", "silu") == "sigmoid" ? Sigmoid(gate) : Silu(gate);
  c.Output(b.Reshape(b.Map(x->dtype, Read(unit) * Read(scale) * opening), x->shape));
}

void GatedAdd(LoweringContext& c) {
  Value x = c.input(0);
  const Expr gated = Cast(Read(c.input(1)) * Read(c.input(2)), x->dtype);
  c.Output(c.builder.Map(x->dtype, x->shape, Read(x) + gated));
}

}  // namespace

OpRows HybridOps() {
  return {
      Device("LinearAttention", 27, LinearAttention,
             "chunk_size kv_num_heads q_num_heads scale update_rule=linear|gated|delta|gated_delta "
             "v_num_heads")
          .Inputs(6)
          .Outputs(3)
          .CheckedBy(CheckUpdateRule),
      Device("LinearAttention", 1, LinearAttention,
             "chunk_size kv_num_heads q_num_heads scale state_window=0|1|2|3|4|5|6|7|8 "
             "update_rule=linear|gated|delta|gated_delta")
          .Inputs(6)
          .Outputs(2)
          .CheckedBy(CheckUpdateRule)
          .In(kMicrosoftDomain),
      Device("CausalConvWithState", 27, CausalConvWithState, "activation=none|silu|swish dilation")
          .Inputs(4)
          .Outputs(2),
      Device("CausalConvWithState", 1, CausalConvWithState,
             "activation=none|silu|swish channels_last dilation input_channel_offset=0 "
             "input_channels=0 ndim=1 state_channels_last=-1 state_length=0 "
             "state_update_capacity=0 state_window=0|1|2|3|4|5|6|7|8")
          .Inputs(4)
          .Outputs(2)
          .In(kMicrosoftDomain),
      Device("LinearAttentionGate", 1, LinearAttentionGate)
          .Inputs(4)
          .Outputs(2)
          .In(kMicrosoftDomain),
      Device("GatedRMSNorm", 1, GatedRmsNorm, "activation=silu|swish|sigmoid epsilon")
          .Inputs(3)
          .In(kMicrosoftDomain),
      Device("GatedAdd", 1, GatedAdd).Inputs(3).In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
