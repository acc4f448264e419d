#include <algorithm>

#include "frontend/lower/attention_core.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;

struct Operands {
  Value q;
  Value k;
  Value v;
};

void RefuseInput(LoweringContext& c, int index, const char* name) {
  ONNXCL_SUPPORTED(!c.has_input(index), "input ", name, " is not supported");
}

// Cuts the last axis in three.
Operands Unpack(Builder& builder, Value packed, Dim q_size, Dim k_size) {
  RequireRankAtLeast(packed, 1, "a packed operand");
  const Dim v_size = packed->shape.back() - q_size - k_size;
  return {builder.SliceAxis(packed, -1, 0, q_size), builder.SliceAxis(packed, -1, q_size, k_size),
          builder.SliceAxis(packed, -1, q_size + k_size, v_size)};
}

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

// The part that Attention and MultiHeadAttention share. The keys begin with `past` earlier ones.
void OutputAttended(LoweringContext& c, const Operands& heads, Dim past, Value mask, Value bias) {
  const AttentionBuilder attention(c.builder, heads.q, heads.k, heads.v);
  Expr score = attention.ScaledProduct(c.node.Float("scale", 0));
  if (bias != nullptr) score = score + attention.ReadBroadcast(bias);
  if (mask != nullptr) {
    score = Select(IsAttended(c.builder, attention, mask, heads.q->shape[0]), score,
                   score + c.node.Float("mask_filter_value", -10000));
  }
  if (c.node.Flag("unidirectional") && heads.q->shape[2] > 1) {
    score = Masked(attention.key() <= attention.query() + ir::Size(past), score);
  }
  c.Output(MergeHeads(c.builder, attention.Attend(attention.Probabilities(score))));
}

void Attention(LoweringContext& c) {
  Builder& b = c.builder;
  RequireRank(c.input(1), 2, "the weights");
  const Dim third = c.input(1)->shape[1] / 3;
  const Shape sizes =
      c.node.Has("qkv_hidden_sizes") ? ToShape(c.node.Ints("qkv_hidden_sizes")) : Shape(3, third);
  ONNXCL_REQUIRE(sizes.size() == 3, "qkv_hidden_sizes must have 3 entries");
  Value packed = b.MatMul(c.input(0), c.input(1));
  if (c.has_input(2)) packed = b.Map(packed->dtype, packed->shape, Read(packed) + Read(c.input(2)));
  Operands heads = Unpack(b, packed, sizes[0], sizes[1]);
  for (Value* x : {&heads.q, &heads.k, &heads.v}) *x = SplitHeads(b, *x, c.node.Int("num_heads"));
  if (Value past = c.optional_input(4)) {
    RequireRank(past, 5, "past");
    heads.k = b.Concat({b.Squeeze(b.SliceAxis(past, 0, 0, 1), 0), heads.k}, 2);
    heads.v = b.Concat({b.Squeeze(b.SliceAxis(past, 0, 1, 1), 0), heads.v}, 2);
  }
  OutputAttended(c, heads, heads.k->shape[2] - heads.q->shape[2], c.optional_input(3),
                 c.optional_input(5));
  if (c.has_output(1)) c.Output(1, b.Concat({b.Unsqueeze(heads.k, 0), b.Unsqueeze(heads.v, 0)}, 0));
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
  if (!c.has_input(1)) return {FromPacked(b, q, 0), FromPacked(b, q, 1), FromPacked(b, q, 2)};
  if (!c.has_input(2)) return {q, FromPacked(b, c.input(1), 0), FromPacked(b, c.input(1), 1)};
  return {q, c.input(1), c.input(2)};
}

void MultiHeadAttention(LoweringContext& c) {
  Builder& b = c.builder;
  RefuseInput(c, 8, "past_sequence_length");
  RefuseInput(c, 9, "cache_indirection");
  const Operands given = MultiHeadOperands(c);
  RequireRank(given.q, 3, "the query");
  const Dim hidden = given.q->shape[2];
  const Operands bias = c.has_input(3) ? Unpack(b, c.input(3), hidden, hidden) : Operands();
  // Keys and values that come with their heads apart already include their bias.
  const auto prepare = [&](Value x, Value shift) {
    if (x->rank() == 4) return x;
    if (shift != nullptr) x = b.Map(x->dtype, x->shape, Read(x) + Read(shift));
    return SplitHeads(b, x, c.node.Int("num_heads"));
  };
  Operands heads = {prepare(given.q, bias.q), prepare(given.k, bias.k), prepare(given.v, bias.v)};
  const Dim new_keys = heads.k->shape[2];
  if (c.has_input(6)) {
    heads.k = b.Concat({c.input(6), heads.k}, 2);
    heads.v = b.Concat({c.input(7), heads.v}, 2);
  }
  OutputAttended(c, heads, heads.k->shape[2] - new_keys, c.optional_input(4), c.optional_input(5));
  c.Output(1, heads.k);
  c.Output(2, heads.v);
}

Operands GroupQueryOperands(LoweringContext& c) {
  const Dim heads = c.node.Int("num_heads");
  const Dim key_heads = c.node.Int("kv_num_heads");
  Operands given = {c.input(0), c.optional_input(1), c.optional_input(2)};
  RequireRank(given.q, 3, "the query");
  if (given.k == nullptr || given.v == nullptr) {
    const Dim size = given.q->shape[2] / (heads + key_heads * 2);
    given = Unpack(c.builder, given.q, heads * size, key_heads * size);
  }
  return {SplitHeads(c.builder, given.q, heads), SplitHeads(c.builder, given.k, key_heads),
          SplitHeads(c.builder, given.v, key_heads)};
}

// How many cached tokens each sequence has, as [batch, 1, 1, 1]. A first prompt has none.
Value PastLengths(LoweringContext& c, Dim batch, Dim tokens, Dim total) {
  const Shape shape = {batch, 1, 1, 1};
  if (tokens == total) return c.builder.Full(DType::kInt32, shape, 0);
  const Expr past = Read(c.builder.Reshape(c.input(5), shape)) + 1 - ir::Size(tokens);
  return c.builder.Map(DType::kInt32,
                       Check((past >= 0) & (past <= ir::Size(total - tokens)), past));
}

// Each sequence's new entries go straight after its own past.
Value AppendToCache(Builder& builder, Value cache, Value added, Value past, Dim total) {
  Shape shape = added->shape;
  shape[2] = total;
  std::vector<Expr> at = ir::Coordinates(4);
  at[2] = at[2] - Read(past);
  Expr element = Select(at[2] < ir::Size(added->shape[2]), Fetch(added, at), 0);
  if (cache != nullptr) {
    RequireRank(cache, 4, "the cache");
    shape[2] = cache->shape[2];
    ONNXCL_REQUIRE(cache->shape == shape, "a cache of ", FormatShape(cache->shape),
                   " does not fit entries of ", FormatShape(added->shape));
    const Expr is_old = at[2] < 0;
    const Expr exists = Not(is_old) | (Coordinate(2) < ir::Size(shape[2]));
    element = Check(exists, Select(is_old, Fetch(cache, ir::Coordinates(4)), element));
    shape[2] = std::max(total, shape[2]);
  } else {
    element = Check(at[2] >= 0, element);
  }
  return builder.Map(added->dtype, std::move(shape), element);
}

void RotateQueryAndKey(LoweringContext& c, Operands& heads, Value past) {
  Value cos = c.input(7);
  RequireRank(cos, 2, "cos_cache");
  Expr position = Read(past) + Coordinate(2);
  if (Value given = c.optional_input(9)) {
    position = Read(c.builder.Reshape(given, {heads.q->shape[0], 1, heads.q->shape[2], 1}));
  }
  const Rotation rotation{.size = cos->shape[1] * 2,
                          .interleaved = c.node.Flag("rotary_interleaved"),
                          .cos = cos,
                          .sin = c.input(8),
                          .token = {CheckedIndex(position, cos->shape[0])}};
  heads.q = Rotate(c.builder, heads.q, rotation);
  heads.k = Rotate(c.builder, heads.k, rotation);
}

void GroupQueryAttention(LoweringContext& c) {
  Builder& b = c.builder;
  RefuseInput(c, 11, "head_sink");
  RefuseInput(c, 12, "k_scale");
  Operands heads = GroupQueryOperands(c);
  const Dim tokens = heads.q->shape[2];
  const Dim total = c.ScalarDim(6);
  ONNXCL_REQUIRE(total >= tokens, "total_sequence_length is less than the number of new tokens");
  Value past = PastLengths(c, heads.q->shape[0], tokens, total);
  if (c.node.Flag("do_rotary")) RotateQueryAndKey(c, heads, past);
  Value keys = AppendToCache(b, c.optional_input(3), heads.k, past, total);
  Value values = AppendToCache(b, c.optional_input(4), heads.v, past, total);
  c.Output(1, keys);
  c.Output(2, values);

  const AttentionBuilder attention(b, heads.q, b.SliceAxis(keys, 2, 0, total),
                                   b.SliceAxis(values, 2, 0, total));
  Expr score =
      SoftCap(attention.ScaledProduct(c.node.Float("scale", 0)), c.node.Float("softcap", 0));
  if (Value bias = c.optional_input(10)) {
    score = score + attention.ReadBroadcast(b.SliceAxis(bias, -1, 0, total));
  }
  const Expr age = attention.query() + attention.ReadBroadcast(past) - attention.key();
  const int64_t window = std::min<int64_t>(c.node.Int("local_window_size", -1), INT32_MAX);
  score = Masked(window > 0 ? (age >= 0) & (age < window) : age >= 0, score);
  c.Output(MergeHeads(b, attention.Attend(attention.Probabilities(score))));
}

}  // namespace

OpRows MicrosoftAttentionOps() {
  return {
      Device("Attention", 1, Attention,
             "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
             "rotary_embedding_dim scale unidirectional")
          .In(kMicrosoftDomain),
      Device("MultiHeadAttention", 1, MultiHeadAttention,
             "mask_filter_value num_heads scale unidirectional")
          .In(kMicrosoftDomain),
      Device(
          "GroupQueryAttention", 1, GroupQueryAttention,
          "do_rotary kv_num_heads local_window_size num_heads qk_output=0 rotary_interleaved scale "
          "smooth_softmax=-1|0 softcap")
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
