#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

// A float8e8m0 is the exponent field of a float32.
Value ToPowerOfTwo(LoweringContext& c, Value x) {
  const std::string mode = c.node.String("round_mode", "up");
  constexpr int kMantissaBits = 23;
  constexpr int kOne = 1 << kMantissaBits;
  constexpr int kNan = 255;
  const int carry = mode == "up" ? kOne - 1 : mode == "nearest" ? kOne / 2 : 0;
  Value bits = c.builder.Reinterpret(c.builder.Cast(x, DType::kFloat32), DType::kUInt32);
  const Expr magnitude = Read(bits) & 0x7FFFFFFF;
  Expr exponent = Apply(ir::ExprOp::kShiftRight, {magnitude + carry, kMantissaBits});
  if (c.node.Flag("saturate", true)) exponent = Min(exponent, kNan - 1);
  exponent = Select(magnitude >= kNan * kOne, kNan, exponent);
  return c.builder.Reinterpret(c.builder.Map(DType::kUInt8, exponent), DType::kFloat8E8M0);
}

Value Convert(LoweringContext& c, Value x, DType dtype) {
  if (x->dtype == dtype) return x;
  if (dtype == DType::kFloat8E8M0) return ToPowerOfTwo(c, x);
  if (!IsFloat(dtype) || Bits(dtype) != 8 || !c.node.Flag("saturate", true)) {
    return c.builder.Cast(x, dtype);
  }
  return c.builder.Map(dtype, Cast(SaturateFloat(Cast(Read(x), DType::kFloat32), dtype), dtype));
}

void CastOp(LoweringContext& c) { c.Output(Convert(c, c.input(0), c.node.Type("to"))); }
void CastLike(LoweringContext& c) { c.Output(Convert(c, c.input(0), c.input(1)->dtype)); }
void BitCast(LoweringContext& c) { c.Output(c.builder.Reinterpret(c.input(0), c.node.Type("to"))); }

}  // namespace

OpRows CastOps() {
  return {
      Device("Cast", 6, CastOp, "to saturate round_mode=up|down|nearest"),
      Device("CastLike", 15, CastLike, "saturate round_mode=up|down|nearest").Inputs(2),
      Device("BitCast", 26, BitCast, "to"),
  };
}

}  // namespace onnxcl::frontend
