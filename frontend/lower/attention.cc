#include "frontend/lower/attention_core.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;

Value HeadsOf(LoweringContext& c, int index, const char* heads) {
  Value x = c.input(index);
  return x->rank() == 3 ? SplitHeads(c.builder, x, c.node.Int(heads)) : x;
}

Value AfterPast(LoweringContext& c, int past, Value x) {
  return c.has_input(past) ? c.builder.Concat({c.input(past), x}, 2) : x;
}

// Keys past the end of the mask are hidden.
Expr ApplyMask(Builder& builder, const AttentionBuilder& attention, Value mask, Dim keys,
               const Expr& score) {
  RequireRankAtLeast(mask, 1, "attn_mask");
  const Dim covered = mask->shape.back();
  const bool is_short = covered < keys && covered != 1;
  if (is_short) {
    Shape rest = mask->shape;
    rest.back() = keys - covered;
    mask = builder.Concat({mask, builder.Full(mask->dtype, std::move(rest), 0)}, -1);
  }
  const Expr element = attention.ReadBroadcast(mask);
  const Expr masked =
      mask->dtype == DType::kBool ? Masked(element, score) : score + Cast(element, score.dtype());
  return is_short ? Masked(attention.key() < ir::Size(covered), masked) : masked;
}

void Attention(LoweringContext& c) {
  Builder& b = c.builder;
  Value new_keys = HeadsOf(c, 1, "kv_num_heads");
  Value k = AfterPast(c, 4, new_keys);
  Value v = AfterPast(c, 5, HeadsOf(c, 2, "kv_num_heads"));
  const AttentionBuilder attention(b, HeadsOf(c, 0, "q_num_heads"), k, v);

  const Expr product = attention.ScaledProduct(c.node.Float("scale", 0));
  Expr biased = product;
  if (c.has_input(3)) biased = ApplyMask(b, attention, c.input(3), k->shape[2], biased);
  if (c.node.Flag("is_causal")) {
    const Expr past = ir::Size(k->shape[2] - new_keys->shape[2]);
    biased = Masked(attention.key() <= attention.query() + past, biased);
  }
  if (c.has_input(6)) {
    const Expr length = attention.ReadBroadcast(b.AlongAxis(c.input(6), 0, 4));
    biased = Masked(attention.key() < Cast(length, DType::kInt32), biased);
  }
  const Expr capped = SoftCap(biased, c.node.Float("softcap", 0));
  Value probabilities = attention.Probabilities(capped);
  Value y = attention.Attend(probabilities);
  c.Output(c.input(0)->rank() == 3 ? MergeHeads(b, y) : y);
  c.Output(1, k);
  c.Output(2, v);
  if (!c.has_output(3)) return;
  const int64_t stage = c.node.Int("qk_matmul_output_mode", 0);
  const std::vector<Expr> stages = {product, biased, capped};
  c.Output(3, attention.ByHead(stage == 3 ? probabilities : attention.Scores(stages[stage])));
}

// Both domains' ops take [batch, heads, sequence, size] or [batch, sequence, heads * size].
void RotaryEmbedding(LoweringContext& c) {
  Builder& b = c.builder;
  const bool is_microsoft = c.node.row->domain == kMicrosoftDomain;
  Value x = c.input(0);
  Value cos = c.input(is_microsoft ? 2 : 1);
  Value positions = is_microsoft ? c.input(1) : c.optional_input(3);
  ONNXCL_SUPPORTED(c.node.Float("scale", 1) == 1, "a scale other than 1 is not supported");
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
             "softmax_precision"),
      Device("RotaryEmbedding", 23, RotaryEmbedding, "interleaved num_heads rotary_embedding_dim"),
      Device("RotaryEmbedding", 1, RotaryEmbedding,
             "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale")
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
