

#include "frontend/lower/attention_core.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "frontend/lower/quantized.h"
#include "runtime/base/narrow_float.h"
#include "runtime/ir/append.h"

namespace onnxcl::frontend {
namespace {

// A mask is a length for each sequence, ends followed by starts, or flags for each key.
Expr IsAttended(Builder& builder, const AttentionBuilder& attention, Value mask, Dim batch) {
  ONNXCL_SUPPORTED(mask->rank() >= 1 && mask->rank() <= 3, "a mask of ", FormatShape(mask->shape),
                   " is not supported");
  if (mask->rank() == 3) return attention.ReadBroadcast(builder.Unsqueeze(mask, 1)) > 0;
  if (mask->rank() == 2) {
    return attention.ReadBroadcast(builder.Reshape(mask, {mask->shape[0], 1, 1, mask->shape[1]})) >
           0;
  }
  const auto bound = [&](Dim start) {
    Value bounds = builder.AlongAxis(builder.SliceAxis(mask, 0, start, batch), 0, 4);
    return Cast(attention.ReadBroadcast(bounds), DType::kInt32);
  };
  if (mask->size() == batch) return attention.key() < bound(0);
  ONNXCL_SUPPORTED(mask->size() == batch * 2, "a mask of ", FormatShape(mask->shape),
                   " is not supported");
  return (attention.key() < bound(0)) & (attention.key() >= bound(batch));
}

// The part that all these ops share. The keys begin with `past` earlier ones. Output 3 is the
// scores.
void OutputAttended(LoweringContext& c, const Operands& heads, Dim past, Value mask, Value bias) {
  const AttentionBuilder attention(c.builder, heads.q, heads.k, heads.v);
  Expr score = attention.ScaledProduct(c.node.Float("scale", 0));
  if (bias != nullptr) score = score + attention.ReadBroadcast(bias);
  if (mask != nullptr) {
    score = Select(IsAttended(c.builder, attention, mask, heads.q->shape[0]), score,
                   score + c.node.Float("mask_filter_value", -10000));
  }
  KeyRange range;
  if (c.node.Flag("unidirectional") && heads.q->shape[2] > 1) {
    range.last = attention.query() + ir::Size(past);
  }
  c.Output(MergeHeads(c.builder, attention.Attend(score, range)));
  if (!c.has_output(3)) return;
  // As in onnxruntime, a hidden score shows as the lowest finite number.
  c.Output(3, attention.ByHead(attention.Scores(
                  Max(attention.Within(range, score), -LargestFinite(heads.q->dtype)))));
}

// Attention and QAttention, once the input is projected.
void OutputSelfAttention(LoweringContext& c, Value packed, Value past, Value mask, Value bias) {
  Builder& b = c.builder;
  RequireRank(packed, 3, "the input");
  const Dim third = packed->shape[2] / 3;
  const Shape sizes =
      c.node.Has("qkv_hidden_sizes") ? ToShape(c.node.Ints("qkv_hidden_sizes")) : Shape(3, third);
  ONNXCL_REQUIRE(sizes.size() == 3, "qkv_hidden_sizes must have 3 entries");
  if (c.has_input(2)) packed = b.Map(packed->dtype, packed->shape, Read(packed) + Read(c.input(2)));
  Operands heads = SplitOperands(b, packed, sizes[0], sizes[1]);
  for (Value* x : {&heads.q, &heads.k, &heads.v}) *x = SplitHeads(b, *x, c.node.Int("num_heads"));
  const auto stacked = [&] {
    return b.Concat({b.Unsqueeze(heads.k, 0), b.Unsqueeze(heads.v, 0)}, 0);
  };
  if (past != nullptr) {
    RequireRank(past, 5, "past");
    Value present = ir::Append(b, past, stacked(), 3);
    c.Output(1, present);
    heads.k = b.Squeeze(b.SliceAxis(present, 0, 0, 1), 0);
    heads.v = b.Squeeze(b.SliceAxis(present, 0, 1, 1), 0);
  } else if (c.has_output(1)) {
    c.Output(1, stacked());
  }
  OutputAttended(c, heads, heads.k->shape[2] - heads.q->shape[2], mask, bias);
}

void Attention(LoweringContext& c) {
  OutputSelfAttention(c, c.builder.MatMul(c.input(0), c.input(1)), c.optional_input(4),
                      c.optional_input(3), c.optional_input(5));
}

void QAttention(LoweringContext& c) {
  const IntegerProduct product =
      MultiplyQuantized(c.builder, {c.input(0), c.input(3), c.optional_input(6)},
                        {c.input(1), c.input(4), c.optional_input(7)});
  Value packed = c.builder.Map(c.input(2)->dtype, product.sums->shape,
                               Cast(Read(product.sums), DType::kFloat32) * Read(product.unit));
  OutputSelfAttention(c, packed, c.optional_input(8), c.optional_input(5), nullptr);
}

// One operand out of [batch, sequence, heads, operands, size], with its heads merged.
Value FromPacked(Builder& builder, Value packed, int which) {
  RequireRank(packed, 5, "a packed operand");
  const Shape& shape = packed->shape;
  return builder.Reshape(builder.SliceAxis(packed, 3, which, 1),
                         {shape[0], shape[1], shape[2] * shape[4]});
}

Operands MultiHeadOperands(LoweringContext& c) {
  Builder& b = c.builder;
  Value q = c.input(0);
  if (!c.has_input(1) && q->rank() == 3)
    return SplitOperands(b, q, q->shape[2] / 3, q->shape[2] / 3);
  if (!c.has_input(1)) return {FromPacked(b, q, 0), FromPacked(b, q, 1), FromPacked(b, q, 2)};
  if (!c.has_input(2)) return {q, FromPacked(b, c.input(1), 0), FromPacked(b, c.input(1), 1)};
  return {q, c.input(1), c.input(2)};
}

// A cache of fixed size, with `added` written after its first `past` entries.
Value WrittenAt(Builder& builder, Value cache, Value added, Dim past) {
  RequireRank(cache, 4, "the cache");
  const Dim count = added->shape[2];
  Shape expected = added->shape;
  expected[2] = cache->shape[2];
  ONNXCL_REQUIRE(cache->shape == expected && past >= 0 && past + count <= cache->shape[2],
                 "a cache of ", FormatShape(cache->shape), " cannot take entries of ",
                 FormatShape(added->shape), " at position ", past.actual());
  return ir::AppendAt(builder, cache, added, nullptr, cache->shape[2],
                      {.axis = 2, .start = past, .keeps_rest = true});
}

// In a beam search, each of the `past` entries lies in the cache of the beam that made it.
Value FollowBeams(Builder& builder, Value entries, Value beam_of_entry, Dim past) {
  RequireRank(beam_of_entry, 3, "cache_indirection");
  const Dim beams = beam_of_entry->shape[1];
  ONNXCL_REQUIRE(
      beam_of_entry->shape[0] * beams == entries->shape[0] && beam_of_entry->shape[2] >= past,
      "cache_indirection of ", FormatShape(beam_of_entry->shape), " does not fit the cache");
  if (beams == 1) return entries;
  std::vector<Expr> at = ir::Coordinates(4);
  const Expr own = at[0] % ir::Size(beams);
  const Expr given = Fetch(beam_of_entry, {at[0] / ir::Size(beams), own, at[2]});
  const Expr beam = Select(at[2] < ir::Size(past), Cast(given, DType::kInt32), own);
  at[0] = at[0] - own + CheckedIndex(beam, beams);
  return builder.Map(entries->dtype, entries->shape, Fetch(entries, at));
}

// Where MultiHeadAttention and DecoderMaskedMultiHeadAttention keep their optional inputs.
struct MultiHeadInputs {
  int bias;
  int mask;
  int attention_bias;
  int past_key;
  int past_value;
  int past_length;
  int cache_indirection;
};

void OutputMultiHead(LoweringContext& c, const MultiHeadInputs& inputs) {
  Builder& b = c.builder;
  const Operands given = MultiHeadOperands(c);
  RequireRank(given.q, 3, "the query");
  const Dim hidden = given.q->shape[2];
  const Operands bias = c.has_input(inputs.bias)
                            ? SplitOperands(b, c.input(inputs.bias), hidden, hidden)
                            : Operands();
  // Keys and values that come with their heads apart already include their bias.
  const auto prepare = [&](Value x, Value shift) {
    if (x->rank() == 4) return x;
    if (shift != nullptr) x = b.Map(x->dtype, x->shape, Read(x) + Read(shift));
    return SplitHeads(b, x, c.node.Int("num_heads"));
  };
  Operands heads = {prepare(given.q, bias.q), prepare(given.k, bias.k), prepare(given.v, bias.v)};
  const bool has_past = c.has_input(inputs.past_key) || c.has_input(inputs.past_value);
  const bool is_fixed = has_past && c.has_input(inputs.past_length);
  Dim past = 0;
  if (has_past) {
    RequireRank(c.input(inputs.past_key), 4, "past_key");
    past = is_fixed ? c.ScalarDim(inputs.past_length) : c.input(inputs.past_key)->shape[2];
  }
  const Dim total = past + heads.k->shape[2];
  const auto through_cache = [&](Value added, int input, int output) {
    Value present = !has_past  ? added
                    : is_fixed ? WrittenAt(b, c.input(input), added, past)
                               : ir::Append(b, c.input(input), added, 2);
    c.Output(output, present);
    Value entries = b.SliceAxis(present, 2, 0, total);
    if (!has_past || !c.has_input(inputs.cache_indirection)) return entries;
    return FollowBeams(b, entries, c.input(inputs.cache_indirection), past);
  };
  heads.k = through_cache(heads.k, inputs.past_key, 1);
  heads.v = through_cache(heads.v, inputs.past_value, 2);
  // Beside a fixed cache, masks may cover all of it.
  const auto over_keys = [&](int input) {
    Value x = c.optional_input(input);
    const bool is_longer = is_fixed && x != nullptr && x->rank() > 1 && x->shape.back() > total;
    return is_longer ? b.SliceAxis(x, -1, 0, total) : x;
  };
  OutputAttended(c, heads, past, over_keys(inputs.mask), over_keys(inputs.attention_bias));
}

void MultiHeadAttention(LoweringContext& c) {
  OutputMultiHead(c, {.bias = 3,
                      .mask = 4,
                      .attention_bias = 5,
                      .past_key = 6,
                      .past_value = 7,
                      .past_length = 8,
                      .cache_indirection = 9});
}

// The keys are in the order of onnxruntime's CPU provider, not in that of its CUDA kernel.
void DecoderMaskedMultiHeadAttention(LoweringContext& c) {
  constexpr int kBeamWidth = 8;
  constexpr MultiHeadInputs kInputs = {.bias = 10,
                                       .mask = 3,
                                       .attention_bias = 4,
                                       .past_key = 5,
                                       .past_value = 6,
                                       .past_length = 7,
                                       .cache_indirection = 9};
  if (c.has_input(kInputs.past_key)) {
    Value beam_of_entry = c.optional_input(kInputs.cache_indirection);
    if (beam_of_entry != nullptr) RequireRank(beam_of_entry, 3, "cache_indirection");
    const Dim beams = c.has_input(kBeamWidth) ? c.ScalarDim(kBeamWidth) : 1;
    ONNXCL_REQUIRE(beams == (beam_of_entry != nullptr ? beam_of_entry->shape[1] : 1),
                   "beam_width does not fit cache_indirection");
  }
  OutputMultiHead(c, kInputs);
}

}  // namespace

OpRows MicrosoftAttentionOps() {
  OpRows rows = {
      Device("Attention", 1, Attention,
             "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
             "rotary_embedding_dim scale unidirectional")
          .Inputs(6)
          .Outputs(2),
      Device("QAttention", 1, QAttention,
             "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 scale "
             "unidirectional")
          .Inputs(9)
          .Outputs(2),
      Device("MultiHeadAttention", 1, MultiHeadAttention,
             "mask_filter_value num_heads scale unidirectional")
          .Inputs(10)
          .Outputs(4),
      Device("DecoderMaskedMultiHeadAttention", 1, DecoderMaskedMultiHeadAttention,
             "mask_filter_value num_heads output_qk past_present_share_buffer scale")
          .Inputs(11)
          .Outputs(4),
  };
  for (OpRow& row : rows) row = row.In(kMicrosoftDomain);
  return rows;
}

}  // namespace onnxcl::frontend
