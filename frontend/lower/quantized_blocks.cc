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

// [rows, count] from bytes that hold at least `count` codes for each row.
Value UnpackRows(Builder& builder, Value bytes, int bits, Dim rows, Dim count) {
  const Value codes = Unpack(builder, bytes, bits);
  const Dim stored = codes->size() / rows;
  ONNXCL_REQUIRE(stored >= count, "the packed tensor of shape ", FormatShape(bytes->shape),
                 " is too small");
  return builder.SliceAxis(builder.Reshape(codes, {rows, stored}), 1, 0, count);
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

OpRows BlockQuantizedOps() {
  return {
      Device("MatMulNBits", 1, LowerMatMulNBits, "K N accuracy_level bits=2|4|8 block_size")
          .Inputs(6),
      Device("GatherBlockQuantized", 1, LowerGatherBlockQuantized,
             "bits=2|4|8 block_size gather_axis quantize_axis")
          .Inputs(4),
  };
}

}  // namespace onnxcl::frontend
