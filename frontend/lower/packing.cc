#include <bit>
#include <numeric>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

// Pack and Unpack. A few codes are the digits of one group, and the groups of a row are a stream of
// bits that is cut into words.
namespace onnxcl::frontend {
namespace {

using ir::ExprOp;
using ir::Size;

constexpr DType kLong = DType::kInt64;

struct Grouping {
  int64_t radix;
  int64_t size;
  int64_t bits;

  DType dtype() const { return bits > 32 ? DType::kUInt64 : DType::kUInt32; }
  Dim Words(Dim codes, int word_bits) const {
    return CeilDiv(CeilDiv(codes, size) * bits, word_bits);
  }
};

Grouping ReadGrouping(const SourceNode& node) {
  if (node.Has("bits")) {
    ONNXCL_REQUIRE(!node.Has("radix") && !node.Has("group_size"),
                   "bits excludes radix and group_size");
    return {int64_t{1} << node.Int("bits"), 1, node.Int("bits")};
  }
  const int64_t radix = node.Int("radix");
  const int64_t size = node.Int("group_size");
  ONNXCL_REQUIRE(radix >= 2 && radix <= 256 && size > 0, "radix or group_size is out of range");
  int64_t values = 1;
  for (int64_t i = 0; i < size; ++i) {
    ONNXCL_REQUIRE(!__builtin_mul_overflow(values, radix, &values),
                   "a group does not fit an int64");
  }
  return {radix, size, static_cast<int64_t>(std::bit_width<uint64_t>(values - 1))};
}

void CheckGrouping(const SourceNode& node) { ReadGrouping(node); }

// Element `index` of `x` along `axis`, or 0 past its end.
Expr ElementOrZero(Value x, int axis, const Expr& index, DType dtype) {
  std::vector<Expr> at = ir::Coordinates(x->rank());
  at[axis] = index;
  return Select(index < Size(x->shape[axis], kLong), Cast(Fetch(x, at), dtype), 0);
}

// Reads `x` along `axis` as a stream of `from` bits for each element, and gives piece number
// `piece` of `to` bits. Higher bits of the result are not cleared.
Expr Recut(Value x, int axis, int64_t from, int64_t to, const Expr& piece, DType dtype) {
  const Expr start = piece * to;
  const Expr first = start / from;
  const Expr skipped = Cast(start % from, dtype);
  Expr bits = Apply(ExprOp::kShiftRight, {ElementOrZero(x, axis, first, dtype), skipped});
  const int64_t most_skipped = from - std::gcd(from, to);
  for (int64_t i = 1; i * from - most_skipped < to; ++i) {
    bits = bits | Apply(ExprOp::kShiftLeft,
                        {ElementOrZero(x, axis, first + i, dtype), i * from - skipped});
  }
  return bits;
}

void Pack(LoweringContext& c) {
  Value x = c.input(0);
  ONNXCL_REQUIRE(x->dtype == DType::kUInt8, "the codes must be uint8");
  const Grouping grouping = ReadGrouping(c.node);
  const DType word = c.node.Type("output_type", DType::kUInt8);
  const int axis = ir::NormalizeAxis(c.node.Int("axis", -1), x->rank());
  const Expr position = Cast(ir::Coordinate(axis), kLong);
  Expr group = ir::IntConstant(grouping.dtype(), 0);
  for (int64_t digit = grouping.size - 1; digit >= 0; --digit) {
    group = group * grouping.radix +
            ElementOrZero(x, axis, position * grouping.size + digit, grouping.dtype());
  }
  Shape shape = x->shape;
  shape[axis] = CeilDiv(x->shape[axis], grouping.size);
  Value groups = c.builder.Map(grouping.dtype(), shape, group);
  shape[axis] = grouping.Words(x->shape[axis], Bits(word));
  c.Output(c.builder.Map(
      word, shape, Recut(groups, axis, grouping.bits, Bits(word), position, grouping.dtype())));
}

void Unpack(LoweringContext& c) {
  Value x = c.input(0);
  ONNXCL_REQUIRE(x->dtype == DType::kUInt8 || x->dtype == DType::kUInt32,
                 "the words must be uint8 or uint32");
  const Grouping grouping = ReadGrouping(c.node);
  const int axis = ir::NormalizeAxis(c.node.Int("axis", -1), x->rank());
  Shape shape = x->shape;
  shape[axis] = c.ScalarDim(1);
  ONNXCL_REQUIRE(shape[axis] >= 0 && x->shape[axis] == grouping.Words(shape[axis], Bits(x->dtype)),
                 x->shape[axis].actual(), " words do not hold ", shape[axis].actual(), " codes");
  const DType dtype = grouping.dtype();
  const Expr position = Cast(ir::Coordinate(axis), kLong);
  Expr code = Recut(x, axis, Bits(x->dtype), grouping.bits, position / grouping.size, dtype) &
              static_cast<int64_t>((uint64_t{1} << grouping.bits) - 1);
  if (grouping.size > 1) {
    const Expr place =
        Pow(ir::IntConstant(dtype, grouping.radix), Cast(position % grouping.size, dtype));
    code = code / place % grouping.radix;
  }
  c.Output(c.builder.Map(DType::kUInt8, shape, code));
}

}  // namespace

OpRows PackingOps() {
  return {
      Device("Pack", 29, Pack, "axis bits=1|2|3|4|5|6|7|8 group_size output_type=2|12 radix")
          .CheckedBy(CheckGrouping),
      Device("Unpack", 29, Unpack, "axis bits=1|2|3|4|5|6|7|8 group_size radix")
          .Inputs(2)
          .CheckedBy(CheckGrouping),
  };
}

}  // namespace onnxcl::frontend
