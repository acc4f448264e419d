#include <memory>

#include "frontend/lower/common.h"
#include "frontend/lower/quantized.h"

// The com.microsoft ops over block-wise quantized weights, whose codes are packed into bytes.
namespace onnxcl::frontend {
namespace {

constexpr DType kFloat = DType::kFloat32;

int ReadBits(const SourceNode& node) { return static_cast<int>(node.Int("bits", 4)); }

// The codes in the bytes of the last axis, lowest bits first. A constant is not copied.
Value Unpack(Builder& builder, Value bytes, int bits) {
  ONNXCL_REQUIRE(bytes->dtype == DType::kUInt8, "packed codes must be uint8");
  RequireRankAtLeast(bytes, 1, "packed codes");
  if (bits == 8) return bytes;
  const int per_byte = 8 / bits;
  Shape shape = bytes->shape;
  shape.back() *= per_byte;
  if (const auto* constant = bytes->As<ir::ConstantOp>()) {
    const DType dtype = bits == 4 ? DType::kUInt4 : DType::kUInt2;
    return builder.Constant(constant->tensor.Reinterpreted(dtype, Pin(shape)));
  }
  std::vector<Expr> position = ir::Coordinates(bytes->rank());
  const Expr shift = Cast(position.back() % per_byte * bits, DType::kUInt8);
  position.back() = position.back() / per_byte;
  const Expr code = ir::Apply(ir::ExprOp::kShiftRight, {ir::Fetch(bytes, position), shift});
  return builder.Map(DType::kUInt8, shape, code & ((1 << bits) - 1));
}

// As BlockQuantizedMatMul takes them: [K, N] and [blocks, N].
Quantized ReadWeights(LoweringContext& context, int bits, Dim depth, Dim columns, Dim blocks) {
  Builder& builder = context.builder;
  Value zero = context.optional_input(3);
  if (zero == nullptr) {
    zero = builder.Full(DType::kUInt8, {columns, blocks}, 1 << (bits - 1));
  } else if (zero->dtype == DType::kUInt8) {
    zero = UnpackRows(builder, zero, bits, columns, blocks);
  }
  return {builder.SwapAxes(UnpackRows(builder, context.input(1), bits, columns, depth), 0, 1),
          builder.SwapAxes(builder.Reshape(context.input(2), {columns, blocks}), 0, 1),
          builder.SwapAxes(builder.Reshape(zero, {columns, blocks}), 0, 1)};
}

// For the rare forms that no kernel reads packed. `block` is the block of row Coordinate(0).
Value ExpandWeights(Builder& builder, const Quantized& weights, const Expr& block, DType dtype) {
  const std::vector<Expr> parameter = {block, ir::Coordinate(1)};
  const Expr steps =
      Cast(Read(weights.values), kFloat) - Cast(ir::Fetch(weights.zero, parameter), kFloat);
  return builder.Map(dtype, steps * ir::Fetch(weights.scale, parameter));
}

// accuracy_level only permits less accurate arithmetic, so it can be passed over.
void LowerMatMulNBits(LoweringContext& context) {
  Builder& builder = context.builder;
  const SourceNode& node = context.node;
  const int bits = ReadBits(node);
  const int64_t block = node.Int("block_size");
  const Dim depth = node.Int("K");
  const Dim columns = node.Int("N");
  ONNXCL_REQUIRE(block > 0 && depth > 0 && columns > 0, "K, N and block_size must be positive");
  const Dim blocks = CeilDiv(depth, block);
  const Quantized weights = ReadWeights(context, bits, depth, columns, blocks);
  Value y = WithVectorsAsMatrices(builder, context.input(0), weights.values, [&](Value a, Value b) {
    if (bits != 2 && !context.has_input(4)) {
      return builder.BlockQuantizedMatMul(a, b, weights.scale, weights.zero, block);
    }
    const Expr row = ir::Coordinate(0);
    const Expr group = context.has_input(4)
                           ? CheckedIndex(ir::Fetch(context.input(4), {row}), blocks)
                           : row / ir::Size(block);
    return builder.MatMul(a, ExpandWeights(builder, weights, group, a->dtype));
  });
  if (context.has_input(5)) y = builder.Map(y->dtype, y->shape, Read(y) + Read(context.input(5)));
  context.Output(y);
}

// What the 16 codes of bitsandbytes stand for: a 4-bit float, or quantiles of the normal
// distribution.
Tensor Bnb4Values(int64_t quant_type) {
  if (quant_type == 0) {
    std::vector<double> values = {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25};
    for (int code = 0; code < 8; ++code) values.push_back(-values[code]);
    return Tensor::FromDoubles(kFloat, {16}, values);
  }
  return Tensor::FromDoubles(
      kFloat, {16},
      {-1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
       0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1});
}

// The blocks run on across the rows of [N, K], and a byte's first code is its high one.
void LowerMatMulBnb4(LoweringContext& context) {
  Builder& builder = context.builder;
  const SourceNode& node = context.node;
  const Shape shape = {node.Int("N"), node.Int("K")};
  const int64_t block = node.Int("block_size");
  ONNXCL_REQUIRE(block > 0 && shape[0] > 0 && shape[1] > 0, "K, N and block_size must be positive");
  ONNXCL_REQUIRE(context.input(1)->dtype == DType::kUInt8, "packed codes must be uint8");
  const Value bytes = builder.Reshape(context.input(1), {CeilDiv(Product(shape), 2)});
  const Value scales = builder.Reshape(context.input(2), {CeilDiv(Product(shape), block)});
  const Expr position = ir::Coordinate(0) * ir::Size(shape[1]) + ir::Coordinate(1);
  const Expr byte = ir::Fetch(bytes, {position / 2});
  const Expr code = Select(Equal(position & 1, 0), byte / 16, byte & 15);
  const Expr value = ir::Fetch(builder.Constant(Bnb4Values(node.Int("quant_type"))), {code});
  Value weights = builder.Map(context.input(0)->dtype, shape,
                              value * ir::Fetch(scales, {position / ir::Size(block)}));
  if (node.Flag("transB", true)) weights = builder.SwapAxes(weights, 0, 1);
  context.Output(WithVectorsAsMatrices(builder, context.input(0), weights,
                                       [&](Value a, Value b) { return builder.MatMul(a, b); }));
}

void LowerGatherBlockQuantized(LoweringContext& context) {
  Builder& builder = context.builder;
  const SourceNode& node = context.node;
  const int bits = ReadBits(node);
  const bool is_in_bytes = context.input(0)->dtype == DType::kUInt8;
  const auto codes_of = [&](Value x) { return is_in_bytes ? Unpack(builder, x, bits) : x; };
  const Value codes = codes_of(context.input(0));
  const Value indices = context.input(1);
  const Value scale = context.input(2);
  const int axis = ir::NormalizeAxis(node.Int("gather_axis", 0), codes->rank());
  const int blocked_axis = ir::NormalizeAxis(node.Int("quantize_axis", 1), codes->rank());
  const int64_t block = node.Int("block_size", 128);
  ONNXCL_REQUIRE(block > 0, "block_size must be positive");
  Shape scale_shape = codes->shape;
  scale_shape[blocked_axis] = CeilDiv(scale_shape[blocked_axis], block);
  ONNXCL_REQUIRE(scale->shape == scale_shape, "expected scales of shape ",
                 FormatShape(scale_shape));

  Shape shape = codes->shape;
  shape.insert(shape.erase(shape.begin() + axis), indices->shape.begin(), indices->shape.end());
  std::vector<Expr> source = ir::Coordinates(static_cast<int>(shape.size()));
  const auto first = source.begin() + axis;
  const Expr index = ir::Fetch(indices, {first, first + indices->rank()});
  source.insert(source.erase(first, first + indices->rank()),
                CheckedIndex(index, codes->shape[axis]));
  std::vector<Expr> parameter = source;
  parameter[blocked_axis] = parameter[blocked_axis] / ir::Size(block);

  const Expr zero = context.has_input(3)
                        ? Cast(ir::Fetch(codes_of(context.input(3)), parameter), kFloat)
                        : ir::FloatConstant(kFloat, is_in_bytes ? 1 << (bits - 1) : 0);
  const Expr steps = Cast(ir::Fetch(codes, source), kFloat) - zero;
  context.Output(builder.Map(scale->dtype, shape, steps * ir::Fetch(scale, parameter)));
}

}  // namespace

Value UnpackRows(Builder& builder, Value bytes, int bits, Dim rows, Dim count) {
  const Value codes = Unpack(builder, bytes, bits);
  const Dim stored = codes->size() / rows;
  ONNXCL_REQUIRE(stored >= count, "the packed tensor of shape ", FormatShape(bytes->shape),
                 " is too small");
  return builder.SliceAxis(builder.Reshape(codes, {rows, stored}), 1, 0, count);
}

OpRows BlockQuantizedOps() {
  return {
      Device("MatMulNBits", 1, LowerMatMulNBits,
             "K N accuracy_level bits=2|4|8 block_size weight_prepacked=0")
          .Inputs(6),
      Device("MatMulBnb4", 1, LowerMatMulBnb4, "K N block_size quant_type=0|1 training_mode transB")
          .Inputs(3),
      Device("GatherBlockQuantized", 1, LowerGatherBlockQuantized,
             "bits=2|4|8 block_size gather_axis quantize_axis")
          .Inputs(4),
  };
}

}  // namespace onnxcl::frontend
