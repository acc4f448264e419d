#include <algorithm>

#include "frontend/lower/attention_core.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "runtime/ir/append.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;
using ir::ExprOp;
using ir::Size;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

enum Input {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
  kInputCount,
};

// What tells the keys' cache from the values'.
struct Side {
  Input past;
  Input scale;
  const char* quantization;
  int present;
};
constexpr Side kKeys = {kPastKey, kKeyScale, "k_quant_type", 1};
constexpr Side kValues = {kPastValue, kValueScale, "v_quant_type", 2};

void CheckInputs(const SourceNode& node) {
  for (const Side& side : {kKeys, kValues}) {
    ONNXCL_REQUIRE((node.String(side.quantization, "NONE") != "NONE") == node.HasInput(side.scale),
                   side.quantization, " and its scale must be given together");
  }
  ONNXCL_REQUIRE(node.HasInput(kQueryNorm) == node.HasInput(kKeyNorm),
                 "q_norm_weight and k_norm_weight must be given together");
  ONNXCL_REQUIRE(node.HasInput(kKey) == node.HasInput(kValue),
                 "key and value must be given together");
  const bool has_window = node.Int("local_window_size", -1) > 0;
  ONNXCL_REQUIRE(!has_window || node.Flag("causal", true), "local_window_size needs causal");
  ONNXCL_REQUIRE(!node.Flag("sliding_window_cache") || (has_window && node.HasInput(kPastKey)),
                 "sliding_window_cache needs local_window_size and a past");
}

Operands ReadHeads(LoweringContext& c) {
  const Dim heads = c.node.Int("num_heads");
  const Dim key_heads = c.node.Int("kv_num_heads");
  Operands given = {c.input(kQuery), c.optional_input(kKey), c.optional_input(kValue)};
  RequireRank(given.q, 3, "the query");
  if (given.k == nullptr) {
    const Dim size = given.q->shape[2] / (heads + key_heads * 2);
    given = SplitOperands(c.builder, given.q, heads * size, key_heads * size);
  }
  return {SplitHeads(c.builder, given.q, heads), SplitHeads(c.builder, given.k, key_heads),
          SplitHeads(c.builder, given.v, key_heads)};
}

// How many tokens each sequence has before and after this step, as int32 [batch, 1, 1, 1].
struct Lengths {
  Value before;
  Value after;
  bool is_first_prompt = false;
};

Lengths ReadLengths(LoweringContext& c, Dim batch, Dim tokens, Dim total) {
  Builder& b = c.builder;
  const Shape shape = {batch, 1, 1, 1};
  const auto read = [&](Input input) { return Cast(Read(b.Reshape(c.input(input), shape)), kInt); };
  const Expr given = read(kLastPositions) + 1;
  const Expr after = Check((given >= 0) & (given <= Size(total)), given);
  if (c.has_input(kQueryLengths)) {
    const Expr count = read(kQueryLengths);
    const Expr fits = (count >= 0) & (count <= Min(after, Size(tokens)));
    return {b.Map(kInt, Check(fits, after - count)), b.Map(kInt, after)};
  }
  const bool is_first_prompt = tokens == total;
  return {is_first_prompt ? b.Full(kInt, shape, 0) : b.Map(kInt, Max(after - Size(tokens), 0)),
          b.Map(kInt, after), is_first_prompt};
}

Value NormalizeHeads(LoweringContext& c, Value x, Input weight, const char* own_epsilon) {
  const float epsilon = c.node.Float(own_epsilon, c.node.Float("qk_norm_epsilon", 1e-6F));
  Value unit = c.builder.Norm(x, {3}, epsilon, /*center=*/false);
  return c.builder.Map(x->dtype, x->shape, Read(unit) * Read(c.input(weight)));
}

void RotateQueryAndKey(LoweringContext& c, Operands& heads, const Lengths& lengths) {
  Value cos = c.input(kCos);
  RequireRank(cos, 2, "cos_cache");
  Expr position = Read(lengths.before) + Coordinate(2);
  // Padding may lie past the end of the tables.
  if (c.has_input(kQueryLengths)) position = Min(position, Read(lengths.after) - 1);
  if (Value given = c.optional_input(kPositions)) {
    Builder& b = c.builder;
    // A first prompt counts on from the first entry.
    position = lengths.is_first_prompt
                   ? ReadScalar(b, b.SliceAxis(b.Reshape(given, {given->size()}), 0, 0, 1)) +
                         Cast(Coordinate(2), given->dtype)
                   : Read(b.Reshape(given, {heads.q->shape[0], 1, heads.q->shape[2], 1}));
  }
  const Rotation rotation{.size = cos->shape[1] * 2,
                          .interleaved = c.node.Flag("rotary_interleaved"),
                          .cos = cos,
                          .sin = c.input(kSin),
                          .token = {CheckedIndex(position, cos->shape[0])}};
  heads.q = Rotate(c.builder, heads.q, rotation);
  if (!heads.k->empty()) heads.k = Rotate(c.builder, heads.k, rotation);
}

// Converts between floats and what a cache stores: floats, int8, float8, or in a uint8 two 4-bit
// codes that count from -8.
class CacheCoding {
 public:
  CacheCoding(LoweringContext& c, const Side& side, Value added)
      : builder_(c.builder), shape_(added->shape), real_(added->dtype), stored_(real_) {
    if (!c.has_input(side.scale)) return;
    scale_ = c.input(side.scale);
    scale_ =
        builder_.Reshape(scale_, scale_->size() == 1 ? Shape() : Shape{shape_[1], 1, shape_[3]});
    has_pairs_ = c.node.Int("kv_cache_bit_width", 8) == 4;
    stored_ = has_pairs_ ? DType::kUInt8 : DType::kInt8;
    if (c.has_input(side.past)) stored_ = c.input(side.past)->dtype;
    ONNXCL_SUPPORTED(Bits(stored_) == 8 && has_pairs_ == (stored_ == DType::kUInt8),
                     "a quantized cache must be int8 or float8, or uint8 for 4 bits");
  }

  Value Encode(Value x) const {
    if (scale_ == nullptr) return x;
    const Expr steps = Read(x) / Read(scale_);
    if (IsFloat(stored_))
      return builder_.Map(stored_, Cast(SaturateFloat(steps, stored_), stored_));
    if (!has_pairs_) return builder_.Map(stored_, Cast(Round(steps), stored_));
    Value codes = builder_.Map(stored_, Cast(Clamp(Round(steps), -8, 7) + 8, stored_));
    const auto half = [&](int first) {
      return Read(builder_.SliceAxis(codes, 3, first, shape_[3] / 2, 2));
    };
    return builder_.Map(stored_, half(0) + half(1) * 16);
  }

  Value Decode(Value x) const {
    if (scale_ == nullptr) return x;
    if (!has_pairs_) return builder_.Map(real_, Cast(Read(x), kFloat) * Read(scale_));
    std::vector<Expr> at = ir::Coordinates(4);
    const Expr shift = (at[3] & 1) * 4;
    at[3] = at[3] / 2;
    const Expr code = Apply(ExprOp::kShiftRight, {Cast(Fetch(x, at), kInt), shift}) & 15;
    return builder_.Map(real_, {shape_[0], shape_[1], x->shape[2], shape_[3]},
                        Cast(code - 8, kFloat) * Read(scale_));
  }

 private:
  Builder& builder_;
  Shape shape_;
  DType real_;
  DType stored_;
  Value scale_ = nullptr;
  bool has_pairs_ = false;
};

// `rows` entries for each sequence: the first `past` of its cache, then `count` new ones, then
// zeros.
Value AppendToCache(Builder& builder, Value cache, Value added, const Expr& past, const Expr& count,
                    Dim rows) {
  Shape shape = added->shape;
  std::vector<Expr> at = ir::Coordinates(4);
  at[2] = at[2] - past;
  Expr element = Select(at[2] < count, Fetch(added, at), 0);
  if (cache != nullptr) {
    shape[2] = cache->shape[2];
    ONNXCL_REQUIRE(cache->shape == shape && cache->dtype == added->dtype, "a cache of ",
                   FormatShape(cache->shape), " ", Name(cache->dtype), " does not fit entries of ",
                   FormatShape(added->shape), " ", Name(added->dtype));
    const Expr is_old = at[2] < 0;
    const Expr exists = Not(is_old) | (Coordinate(2) < Size(shape[2]));
    element = Check(exists, Select(is_old, Fetch(cache, ir::Coordinates(4)), element));
  } else {
    element = Check(at[2] >= 0, element);
  }
  shape[2] = rows;
  return builder.Map(added->dtype, std::move(shape), element);
}

// How many of its first `length` tokens a sliding cache has evicted. It evicts, all at once, as
// many as leave one window.
Value Evicted(LoweringContext& c, Value length) {
  const Dim capacity = c.input(kPastKey)->shape[2];
  const Dim stride = capacity - c.node.Int("local_window_size") + 1;
  ONNXCL_REQUIRE(stride > 0, "the cache is smaller than local_window_size");
  const Expr excess = Max(Read(length) - Size(capacity), 0);
  return c.builder.Map(kInt, (excess + Size(stride - 1)) / Size(stride) * Size(stride));
}

// Sets the present cache, and gives the entries that the queries attend to.
Value ThroughCache(LoweringContext& c, const Side& side, Value added, const Lengths& lengths,
                   Dim total) {
  Builder& b = c.builder;
  const CacheCoding coding(c, side, added);
  Value cache = c.optional_input(side.past);
  if (cache != nullptr) RequireRank(cache, 4, "the cache");
  const bool slides = c.node.Flag("sliding_window_cache");
  // Without new entries, the layer reads a cache that another has filled.
  if (added->empty() && cache != nullptr) {
    const Expr is_held = Coordinate(2) < Read(lengths.after);
    c.Output(side.present, b.Map(cache->dtype, cache->shape, Select(is_held, Read(cache), 0)));
    return coding.Decode(slides ? cache : b.SliceAxis(cache, 2, 0, total));
  }
  const Expr past = Read(lengths.before);
  const Expr count =
      c.has_input(kQueryLengths) ? Read(lengths.after) - past : Size(added->shape[2]);
  if (!slides) {
    const Dim rows = cache != nullptr ? std::max(cache->shape[2], total) : total;
    Value entries = coding.Encode(added);
    Value present = c.has_input(kQueryLengths)
                        ? AppendToCache(b, cache, entries, past, count, rows)
                        : ir::AppendAt(b, cache, entries, lengths.before, rows, {.axis = 2});
    c.Output(side.present, present);
    return coding.Decode(b.SliceAxis(present, 2, 0, total));
  }
  ONNXCL_REQUIRE(cache != nullptr, "sliding_window_cache needs a past");
  const Expr evicted = Read(Evicted(c, lengths.before));
  Value staged = AppendToCache(b, cache, coding.Encode(added), past - evicted, count,
                               cache->shape[2] + added->shape[2]);
  std::vector<Expr> at = ir::Coordinates(4);
  at[2] = at[2] + Read(Evicted(c, lengths.after)) - evicted;
  const Expr is_held = at[2] < Read(lengths.after) - evicted;
  c.Output(side.present, b.Map(cache->dtype, cache->shape, Select(is_held, Fetch(staged, at), 0)));
  return coding.Decode(staged);
}

// attention_bias for the `count` entries from position `first` on; a null `first` is 0.
Value BiasOverEntries(LoweringContext& c, Value first, Dim count) {
  Value bias = c.input(kBias);
  RequireRank(bias, 4, "attention_bias");
  if (first == nullptr) return c.builder.SliceAxis(bias, 3, 0, count);
  std::vector<Expr> at = ir::Coordinates(4);
  at[3] = at[3] + Read(first);
  return c.builder.Map(bias->dtype, {first->shape[0], bias->shape[1], bias->shape[2], count},
                       Fetch(bias, at));
}

void GroupQueryAttention(LoweringContext& c) {
  Builder& b = c.builder;
  Operands heads = ReadHeads(c);
  const Dim tokens = heads.q->shape[2];
  const Dim total = c.ScalarDim(kTotalLength);
  const bool slides = c.node.Flag("sliding_window_cache");
  ONNXCL_REQUIRE(total >= tokens || slides,
                 "total_sequence_length is less than the number of new tokens");
  ONNXCL_REQUIRE(heads.k->shape[2] == heads.v->shape[2] &&
                     (heads.k->shape[2] == tokens || (heads.k->empty() && c.has_input(kPastKey))),
                 "key and value must have the query's tokens, or none beside a past");
  const Lengths lengths = ReadLengths(c, heads.q->shape[0], tokens, total);
  if (c.has_input(kQueryNorm)) {
    heads.q = NormalizeHeads(c, heads.q, kQueryNorm, "q_norm_epsilon");
    heads.k = NormalizeHeads(c, heads.k, kKeyNorm, "k_norm_epsilon");
  }
  if (c.node.Flag("do_rotary")) RotateQueryAndKey(c, heads, lengths);
  Value keys = ThroughCache(c, kKeys, heads.k, lengths, total);
  const AttentionBuilder attention(b, heads.q, keys,
                                   ThroughCache(c, kValues, heads.v, lengths, total));

  Value first = slides ? Evicted(c, heads.k->empty() ? lengths.after : lengths.before) : nullptr;
  const auto among_entries = [&](Value position) {
    const Expr absolute = attention.ReadBroadcast(position);
    return slides ? absolute - attention.ReadBroadcast(first) : absolute;
  };
  const Expr own = attention.query() + among_entries(lengths.before);
  KeyRange range = {.last = c.node.Flag("causal", true) ? own : among_entries(lengths.after) - 1};
  const int64_t window = std::min(c.node.Int("local_window_size", -1), kWidestWindow);
  if (window > 0) range.first = own - (window - 1);

  Expr score =
      SoftCap(attention.ScaledProduct(c.node.Float("scale", 0)), c.node.Float("softcap", 0));
  if (c.has_input(kBias)) {
    score = score + attention.ReadBroadcast(BiasOverEntries(c, first, keys->shape[2]));
  }
  Value sinks = c.optional_input(kSinks);
  if (sinks == nullptr && c.node.Int("smooth_softmax", 0) == 1) sinks = b.Scalar(heads.q->dtype, 0);
  Value is_token = nullptr;
  if (c.has_input(kQueryLengths)) is_token = attention.AnyKey(own < among_entries(lengths.after));
  c.Output(MergeHeads(b, attention.Attend(score, range, sinks, is_token)));
  if (!c.has_output(3)) return;
  const int64_t stage = c.node.Int("qk_output", 0);
  ONNXCL_REQUIRE(stage != 0 && !slides,
                 "output_qk needs qk_output and a cache that does not slide");
  Value shown = attention.Scores(Select(attention.Sees(range), score, 0));
  c.Output(
      3, attention.ByHead(
             stage == 1 ? shown : attention.Probabilities(attention.Within(range, score), sinks)));
}

}  // namespace

OpRows GroupQueryAttentionOps() {
  return {Device("GroupQueryAttention", 1, GroupQueryAttention,
                 "causal=0|1 do_rotary k_norm_epsilon k_quant_type=NONE|PER_TENSOR|PER_CHANNEL "
                 "kv_cache_bit_width=0|4|8 kv_num_heads local_window_size num_heads q_norm_epsilon "
                 "qk_norm_epsilon qk_output=0|1|2 rotary_interleaved scale sliding_window_cache "
                 "smooth_softmax=-1|0|1 softcap v_quant_type=NONE|PER_TENSOR|PER_CHANNEL")
              .Inputs(kInputCount)
              .Outputs(4)
              .CheckedBy(CheckInputs)
              .In(kMicrosoftDomain)};
}

}  // namespace onnxcl::frontend
