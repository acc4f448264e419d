#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

// DequantizePacked: for each format, the formula of one element of one block.
namespace onnxcl::frontend {
namespace {

using ir::ExprOp;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

Expr Real(const Expr& x) { return Cast(x, kFloat); }
Expr Field(const Expr& x, const Expr& shift, int bits) {
  return Apply(ExprOp::kShiftRight, {x, shift}) & ((1 << bits) - 1);
}

// Reads the fields of a block, in a formula over [blocks, elements].
class Block {
 public:
  Block(Builder& builder, Value bytes) : builder_(builder), bytes_(bytes) {}

  Expr Byte(const Expr& offset) const {
    return Cast(Fetch(bytes_, {ir::Coordinate(0), offset}), kInt);
  }
  Expr SignedByte(const Expr& offset) const { return (Byte(offset) ^ 128) - 128; }
  Expr Half(int offset) const { return Number(offset, DType::kUInt16, DType::kFloat16); }
  Expr Float(int offset) const { return Number(offset, DType::kUInt32, kFloat); }

  // Code `index` of an array in which every `span` bytes give first all their lowest fields, then
  // all the next, and so on.
  Expr Code(int offset, int bits, int span, const Expr& index) const {
    const int planes = 8 / bits;
    return Field(Byte(index / (span * planes) * span + index % span + offset),
                 index / span % planes * bits, bits);
  }

  Expr LookUp(Span<double> table, const Expr& index) const {
    return Fetch(builder_.Constant(Tensor::FromDoubles(kFloat, {std::ssize(table)}, table)),
                 {index});
  }

  const Expr element = ir::Coordinate(1);

 private:
  Expr Number(int offset, DType bits, DType dtype) const {
    Expr word = ir::IntConstant(DType::kUInt32, 0);
    for (int i = Bits(bits) / 8 - 1; i >= 0; --i) {
      word = word * 256 + Cast(Byte(ir::IntConstant(kInt, offset + i)), DType::kUInt32);
    }
    return Read(builder_.Reinterpret(builder_.Map(bits, {bytes_->shape[0], 1}, word), dtype));
  }

  Builder& builder_;
  Value bytes_;
};

Expr Nibble(const Block& b, int offset) { return b.Code(offset, 4, 16, b.element); }
Expr FiveBits(const Block& b, int offset) {
  return Nibble(b, offset + 4) + b.Code(offset, 1, 1, b.element) * 16;
}

Expr NonLinear(const Block& b, const Expr& code) {
  return b.LookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

// Twice the value of a float4e2m1.
Expr Float4(const Block& b, const Expr& code) {
  return b.LookUp({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

Expr Q2K(const Block& b) {
  const Expr both = b.Byte(b.element / 16);
  return b.Half(80) * Real(both & 15) * Real(b.Code(16, 2, 32, b.element)) -
         b.Half(82) * Real(both / 16);
}

Expr Q3K(const Block& b) {
  const Expr part = b.element / 16;
  const Expr scale = b.Code(96, 4, 8, part) + b.Code(104, 2, 4, part) * 16 - 32;
  return b.Half(108) * Real(scale) *
         Real(b.Code(32, 2, 32, b.element) + b.Code(0, 1, 32, b.element) * 4 - 4);
}

// Eight parts each have a scale and an offset of 6 bits. Those of the last four are a nibble and
// the top bits of the first four's bytes.
Expr WithSixBitParts(const Block& b, const Expr& code) {
  const Expr part = b.element / 32;
  const auto six_bits = [&](int offset, int nibble) {
    const Expr shared = b.Byte(part % 4 + offset);
    return Real(
        Select(part < 4, shared & 63, Field(b.Byte(part + 8), nibble * 4, 4) + shared / 64 * 16));
  };
  return b.Half(0) * six_bits(4, 0) * Real(code) - b.Half(2) * six_bits(8, 1);
}

Expr Q6K(const Block& b) {
  const Expr code = b.Code(0, 4, 64, b.element) + b.Code(128, 2, 32, b.element) * 16 - 32;
  return b.Half(208) * Real(b.SignedByte(b.element / 16 + 192)) * Real(code);
}

Expr Iq4Xs(const Block& b) {
  const Expr part = b.element / 32;
  const Expr scale = b.Code(4, 4, 1, part) + b.Code(2, 2, 1, part) * 16 - 32;
  return b.Half(0) * Real(scale) * NonLinear(b, Nibble(b, 8));
}

// A byte is a fraction whose leading digits in base 3 are codes. Runs of 32, 16 and 4 bytes give
// all their first digits, then all their second, and so on.
Expr Tq10(const Block& b) {
  const Expr& i = b.element;
  const Expr byte = Select(i < 160, i % 32, Select(i < 240, i % 16 + 32, i % 4 + 48));
  const Expr digit = Select(i < 160, i / 32, Select(i < 240, (i - 160) / 16, (i - 240) / 4));
  const Expr fraction = b.Byte(byte) * Cast(b.LookUp({1, 3, 9, 27, 81}, digit), kInt) & 255;
  return b.Half(52) * Real(fraction * 3 / 256 - 1);
}

Expr Mxfp4(const Block& b) {
  std::array<double, 256> halved_scales{};
  for (int code = 0; code < 256; ++code) halved_scales[code] = std::ldexp(1, code - 128);
  return b.LookUp(halved_scales, b.Byte(ir::IntConstant(kInt, 0))) * Float4(b, Nibble(b, 1));
}

// The scales are float8e4m3 without a sign, and the code 127 is 0.
Expr Nvfp4(const Block& b) {
  std::array<double, 256> halved_scales{};
  for (int code = 0; code < 256; ++code) {
    const int exponent = code / 8 % 16;
    const int significand = code % 8 + (exponent > 0 ? 8 : 0);
    halved_scales[code] = code == 127 ? 0 : std::ldexp(significand, std::max(exponent, 1) - 11);
  }
  return b.LookUp(halved_scales, b.Byte(b.element / 16)) * Float4(b, b.Code(4, 4, 8, b.element));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Expr (*decode)(const Block& b);
};

constexpr Format kFormats[] = {
    {"q1_0", 128, 18,
     [](const Block& b) { return b.Half(0) * Real(b.Code(2, 1, 1, b.element) * 2 - 1); }},
    {"q2_0", 64, 18,
     [](const Block& b) { return b.Half(0) * Real(b.Code(2, 2, 1, b.element) - 1); }},
    {"q4_0", 32, 18, [](const Block& b) { return b.Half(0) * Real(Nibble(b, 2) - 8); }},
    {"q4_1", 32, 20, [](const Block& b) { return b.Half(0) * Real(Nibble(b, 4)) + b.Half(2); }},
    {"q5_0", 32, 22, [](const Block& b) { return b.Half(0) * Real(FiveBits(b, 2) - 16); }},
    {"q5_1", 32, 24, [](const Block& b) { return b.Half(0) * Real(FiveBits(b, 4)) + b.Half(2); }},
    {"q8_0", 32, 34, [](const Block& b) { return b.Half(0) * Real(b.SignedByte(b.element + 2)); }},
    {"q8_1", 32, 36, [](const Block& b) { return b.Half(0) * Real(b.SignedByte(b.element + 4)); }},
    {"q2_k", 256, 84, Q2K},
    {"q3_k", 256, 110, Q3K},
    {"q4_k", 256, 144,
     [](const Block& b) { return WithSixBitParts(b, b.Code(16, 4, 32, b.element)); }},
    {"q5_k", 256, 176,
     [](const Block& b) {
       return WithSixBitParts(b, b.Code(48, 4, 32, b.element) + b.Code(16, 1, 32, b.element) * 16);
     }},
    {"q6_k", 256, 210, Q6K},
    {"q8_k", 256, 292,
     [](const Block& b) { return b.Float(0) * Real(b.SignedByte(b.element + 4)); }},
    {"iq4_nl", 32, 18, [](const Block& b) { return b.Half(0) * NonLinear(b, Nibble(b, 2)); }},
    {"iq4_xs", 256, 136, Iq4Xs},
    {"tq1_0", 256, 54, Tq10},
    {"tq2_0", 256, 66,
     [](const Block& b) { return b.Half(64) * Real(b.Code(0, 2, 32, b.element) - 1); }},
    {"mxfp4", 32, 17, Mxfp4},
    {"nvfp4", 64, 36, Nvfp4},
};

const Format& FormatOf(const SourceNode& node) {
  const std::string name = node.String("format");
  for (const Format& format : kFormats) {
    if (name == "gguf:" + std::string(format.name)) return format;
  }
  Fail(ErrorKind::kUnsupported, "the format '", name, "' is not supported");
}

void CheckFormat(const SourceNode& node) { FormatOf(node); }

void DequantizePacked(LoweringContext& c) {
  Builder& b = c.builder;
  const Format& format = FormatOf(c.node);
  Value x = c.input(0);
  const Extents extents = c.node.Ints("shape");
  const Dim blocks = ElementCount(extents) / format.elements;
  ONNXCL_REQUIRE(!extents.empty() && extents.back() % format.elements == 0,
                 "the last extent must be a multiple of ", format.elements);
  ONNXCL_REQUIRE(x->dtype == DType::kUInt8 && x->shape == Shape{blocks * format.bytes},
                 "expected a vector of ", (blocks * format.bytes).actual(), " bytes");
  const Expr element = format.decode(Block(b, b.Reshape(x, {blocks, format.bytes})));
  const DType dtype = c.node.Type("output_dtype", kFloat);
  c.Output(
      b.Reshape(b.Map(dtype, {blocks, format.elements}, Cast(element, dtype)), ToShape(extents)));
}

}  // namespace

OpRows GgufOps() {
  return {Device("DequantizePacked", 29, DequantizePacked, "format output_dtype=1|10|11|16 shape")
              .CheckedBy(CheckFormat)};
}

}  // namespace onnxcl::frontend
