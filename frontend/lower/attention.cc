#include <algorithm>
#include <limits>

#include "frontend/lower/attention_core.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "runtime/ir/append.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

enum AttentionInput { kMask = 3, kPastKey, kPastValue, kLengths };

Value HeadsOf(LoweringContext& c, int index, const char* heads) {
  Value x = c.input(index);
  return x->rank() == 3 ? SplitHeads(c.builder, x, c.node.Int(heads)) : x;
}

Value AfterPast(LoweringContext& c, int past, Value x) {
  return c.has_input(past) ? ir::Append(c.builder, c.input(past), x, 2) : x;
}

// Keys past the end of the mask are hidden.
Value MaskOverAllKeys(Builder& builder, Value mask, Dim keys) {
  RequireRankAtLeast(mask, 1, "attn_mask");
  const Dim covered = mask->shape.back();
  if (covered >= keys || covered == 1) return mask;
  Shape rest = mask->shape;
  rest.back() = keys - covered;
  if (IsInteger(mask->dtype)) mask = builder.Cast(mask, DType::kFloat32);
  const double hidden = mask->dtype == DType::kBool ? 0 : -kInfinity;
  return builder.Concat({mask, builder.Full(mask->dtype, std::move(rest), hidden)}, -1);
}

// From is_causal, the windows and nonpad_kv_seqlen.
KeyRange VisibleKeys(LoweringContext& c, const AttentionBuilder& attention, Dim queries) {
  KeyRange range;
  Expr position = attention.query();
  if (c.has_input(kLengths)) {
    Value lengths = c.builder.AlongAxis(c.input(kLengths), 0, 4);
    const Expr length = Cast(attention.ReadBroadcast(lengths), DType::kInt32);
    range.last = length - 1;
    if (!c.has_input(kPastKey)) position = position + (length - ir::Size(queries));
  }
  if (c.has_input(kPastKey)) position = position + ir::Size(c.input(kPastKey)->shape[2]);
  const auto window = [&](const char* name) {
    return std::min<int64_t>(c.node.Int(name, -1), kWidestWindow);
  };
  const int64_t left = window("left_window_size");
  const int64_t right = c.node.Flag("is_causal") ? 0 : window("right_window_size");
  if (left >= 0) range.first = position - left;
  if (right >= 0) {
    range.last = range.last.empty() ? position + right : Min(range.last, position + right);
  }
  return range;
}

// Null if every query sees a key whatever the data.
Value QueriesWithKeys(const AttentionBuilder& attention, const KeyRange& range, const Expr& mask,
                      Dim keys, bool has_lengths) {
  if (!mask.empty()) {
    const Expr allows = mask.dtype() == DType::kBool ? mask : Not(Equal(mask, -kInfinity));
    return attention.AnyKey(allows & attention.Sees(range));
  }
  if (range.first.empty() && !has_lengths) return nullptr;
  const Expr end = ir::Size(keys - 1);
  const Expr last = range.last.empty() ? end : Min(range.last, end);
  return attention.AnyKey(range.first.empty() ? last >= 0 : last >= Max(range.first, 0));
}

void Attention(LoweringContext& c) {
  Builder& b = c.builder;
  Value q = HeadsOf(c, 0, "q_num_heads");
  Value k = AfterPast(c, kPastKey, HeadsOf(c, 1, "kv_num_heads"));
  Value v = AfterPast(c, kPastValue, HeadsOf(c, 2, "kv_num_heads"));
  const AttentionBuilder attention(b, q, k, v);

  const Expr product = attention.ScaledProduct(c.node.Float("scale", 0));
  const Expr capped = SoftCap(product, c.node.Float("softcap", 0));
  Expr biased = capped;
  Expr mask;
  if (c.has_input(kMask)) {
    mask = attention.ReadBroadcast(MaskOverAllKeys(b, c.input(kMask), k->shape[2]));
    if (mask.dtype() != DType::kBool) mask = Cast(mask, capped.dtype());
    biased = mask.dtype() == DType::kBool ? Masked(mask, capped) : capped + mask;
  }
  const KeyRange range = VisibleKeys(c, attention, q->shape[2]);
  Value has_key = QueriesWithKeys(attention, range, mask, k->shape[2], c.has_input(kLengths));
  Value y = attention.Attend(biased, range, nullptr, has_key);
  c.Output(c.input(0)->rank() == 3 ? MergeHeads(b, y) : y);
  c.Output(1, k);
  c.Output(2, v);
  if (!c.has_output(3)) return;
  const int64_t stage = c.node.Int("qk_matmul_output_mode", 0);
  const std::vector<Expr> stages = {product, capped, attention.Within(range, biased)};
  c.Output(3, attention.ByHead(stage == 3
                                   ? ZeroWithoutKeys(b, attention.Probabilities(stages[2]), has_key)
                                   : attention.Scores(stages[stage])));
}

void FlexAttention(LoweringContext& c) {
  Builder& b = c.builder;
  const DType dtype = c.node.Type("softmax_precision", ComputeType(c.input(0)->dtype));
  const auto operand = [&](int index) { return b.Cast(c.input(index), dtype); };
  const AttentionBuilder attention(b, operand(0), operand(1), operand(2));
  const auto modified = [&](const char* modifier, Value x) {
    if (!c.node.Has(modifier)) return x;
    Value given = attention.ByHead(x);
    Value result = c.Call(c.node.Graph(modifier), given);
    ONNXCL_REQUIRE(result->shape == given->shape && result->dtype == dtype, modifier,
                   " must keep its input's shape and type");
    return attention.Grouped(result);
  };
  Value scores = attention.Scores(attention.ScaledProduct(c.node.Float("scale", 0)));
  Value probabilities = modified("prob_mod", b.Softmax(modified("score_mod", scores), {-1}));
  c.Output(b.Cast(attention.Attend(probabilities), c.input(0)->dtype));
}

// Both domains' ops take [batch, heads, sequence, size] or [batch, sequence, heads * size].
void RotaryEmbedding(LoweringContext& c) {
  Builder& b = c.builder;
  const bool is_microsoft = c.node.row->domain == kMicrosoftDomain;
  Value x = c.input(0);
  Value cos = c.input(is_microsoft ? 2 : 1);
  Value positions = is_microsoft ? c.input(1) : c.optional_input(3);

  RequireRank(cos, positions != nullptr ? 2 : 3, "cos_cache");
  const int time = x->rank() == 3 ? 1 : 2;
  if (x->rank() == 3) {
    const int64_t given = c.node.Int("num_heads", 0);
    const Dim heads = given > 0 ? given : x->shape[2] / (cos->shape.back() * 2);
    x = b.Reshape(x, {x->shape[0], x->shape[1], heads, x->shape[2] / heads});
  }
  RequireRank(x, 4, "the input");
  const auto require_each_token = [&](Value table) {
    ONNXCL_REQUIRE(table->rank() >= 2 && table->shape[1] == x->shape[time] &&
                       (table->shape[0] == 1 || table->shape[0] == x->shape[0]),
                   "shape ", FormatShape(table->shape), " does not cover each token");
  };
  std::vector<Expr> token = {Coordinate(0), Coordinate(time)};
  if (positions == nullptr) {
    require_each_token(cos);
  } else if (is_microsoft && positions->size() == 1) {
    const Expr first = Cast(ReadScalar(b, positions), DType::kInt64);
    token = {CheckedIndex(first + Cast(Coordinate(time), DType::kInt64), cos->shape[0])};
  } else {
    require_each_token(positions);
    token = {CheckedIndex(Fetch(positions, token), cos->shape[0])};
  }
  const int64_t size = c.node.Int("rotary_embedding_dim", 0);
  const Rotation rotation{.size = size > 0 ? size : x->shape[3],
                          .interleaved = c.node.Flag("interleaved"),
                          .cos = cos,
                          .sin = c.input(is_microsoft ? 3 : 2),
                          .token = token};
  c.Output(b.Reshape(Rotate(b, x, rotation), c.input(0)->shape));
}

}  // namespace

OpRows AttentionOps() {
  return {
      Device("Attention", 23, Attention,
             "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap "
             "softmax_precision left_window_size right_window_size")
          .Inputs(7)
          .Outputs(4),
      Device("FlexAttention", 1, FlexAttention, "prob_mod scale score_mod softmax_precision")
          .Inputs(3)
          .In(kPreviewDomain),
      Device("RotaryEmbedding", 23, RotaryEmbedding, "interleaved num_heads rotary_embedding_dim")
          .Inputs(4),
      Device("RotaryEmbedding", 1, RotaryEmbedding,
             "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale=1")
          .Inputs(4)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
