#include "ops/codegen/c_text.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "runtime/base/narrow_float.h"

namespace onnxcl::ops {
namespace {

using absl::StrCat;
using ir::ExprOp;
using std::string;

string Suffix(int width) { return width == 1 ? "" : StrCat(width); }

string IntegerType(int bits, bool is_signed) {
  const char* name = bits <= 8 ? "char" : bits == 16 ? "short" : bits == 32 ? "int" : "long";
  return StrCat(is_signed ? "" : "u", name);
}

int ValueBits(DType dtype) { return dtype == DType::kBool ? 32 : Bits(ComputeType(dtype)); }

// Vector comparisons give masks as wide as their operands.
string AsBool(DType compared, const string& comparison, int width) {
  if (width == 1 || ValueBits(compared) == 32) return StrCat("(", comparison, ")");
  return StrCat("convert_int", width, "(", comparison, ")");
}

string FormatArguments(DType dtype) {
  const NarrowFormat format = FormatOf(dtype);
  return absl::StrFormat("%d, %d, %d, %uu, %uu, %uu", format.bits, format.mantissa_bits,
                         format.bias, format.largest, format.nan, format.overflow);
}

string Decode(DType dtype, const string& bits, int width) {
  if (dtype == DType::kBool) return AsBool(DType::kUInt8, StrCat(bits, " != (uchar)0"), width);
  if (dtype == DType::kFloat16) return StrCat("from_half", Suffix(width), "(", bits, ")");
  if (dtype == DType::kFloat8E8M0) return StrCat("decode_exponent(", bits, ")");
  if (IsNarrowFloat(dtype))
    return StrCat("decode_narrow(", bits, ", ", FormatArguments(dtype), ")");
  if (IsPacked(dtype) && IsSignedInteger(dtype)) {
    return StrCat("extend_sign(", bits, ", ", Bits(dtype), ")");
  }
  return bits;
}

string Encode(DType dtype, const string& value, int width) {
  if (dtype == DType::kBool) return StrCat("convert_uchar", Suffix(width), "(", value, " & 1)");
  if (dtype == DType::kFloat16) return StrCat("to_half", Suffix(width), "(", value, ")");
  if (dtype == DType::kFloat8E8M0) return StrCat("encode_exponent(", value, ")");
  if (IsNarrowFloat(dtype))
    return StrCat("encode_narrow(", value, ", ", FormatArguments(dtype), ")");
  return value;
}

string Conversion(DType from, DType to, const string& x, int width) {
  if (to == DType::kBool) return AsBool(from, StrCat(x, " != (", ValueType(from), ")0"), width);
  if (width == 4 || width == 8) {
    if (IsByte(from) && to == DType::kFloat32)
      return StrCat("from_", ValueType(from, width), "(", x, ")");
    if (from == DType::kFloat32 && IsByte(to))
      return StrCat("to_", ValueType(to, width), "(", x, ")");
  }
  const char* mode = IsFloat(from) && IsInteger(to) ? "_sat" : "";
  return StrCat("convert_", ValueType(to, width), mode, "(", x,
                from == DType::kBool ? " & 1)" : ")");
}

string Narrowing(DType narrow, const string& x, int width) {
  if (HasVectorAccess(narrow)) return Decode(narrow, Encode(narrow, x, width), width);
  return FromLanes(ValueType(narrow, width), width, [&](int lane) {
    return Decode(narrow, Encode(narrow, Lane(x, lane, width), 1), 1);
  });
}

// The macros are in include/common.cl.
string IntegerMacro(const char* name, const ir::ExprNode& node, const string& a, const string& b,
                    int width) {
  return StrCat(name, IsSignedInteger(node.dtype) ? "_SIGNED(" : "_UNSIGNED(",
                ValueType(node.dtype, width), ", ", a, ", ", b, ", ", Bits(node.dtype), ")");
}

// The divisor is a positive literal or size, so the operator cannot trap.
bool DividesSafely(const ir::ExprNode& node) {
  const ir::Expr& divisor = node.operands[1];
  if (divisor->op == ExprOp::kSize) return divisor->size > 0;
  return ir::ConstantValue(divisor).value_or(0) > 0;
}

string Extreme(const ir::ExprNode& node, const string& a, const string& b) {
  const bool is_min = node.op == ExprOp::kMin;
  if (node.dtype == DType::kBool) return StrCat(a, is_min ? " & " : " | ", b);
  if (!IsFloat(node.dtype)) return StrCat(is_min ? "min(" : "max(", a, ", ", b, ")");
  if (!std::isnan(ir::ConstantValue(node.operands[1]).value_or(NAN))) {
    return StrCat(b, is_min ? " < " : " > ", a, " ? ", b, " : ", a);
  }
  return StrCat(is_min ? "MIN_NAN(" : "MAX_NAN(", a, ", ", b, ")");
}

// The first arguments of LOAD_WORDS and STORE_WORDS; empty for vectors that do not need those.
string WordArguments(DType dtype, int width) {
  if (width != 8 || Bits(dtype) > 16) return "";
  return StrCat(StorageType(dtype, width), ", ", Bits(dtype) / 4, ", ");
}

}  // namespace

string ValueType(DType dtype, int width) {
  if (dtype == DType::kBool) return "int" + Suffix(width);
  if (IsFloat(dtype)) return (dtype == DType::kFloat64 ? "double" : "float") + Suffix(width);
  return IntegerType(Bits(dtype), IsSignedInteger(dtype)) + Suffix(width);
}

string HalfType(int width) { return "half" + Suffix(width); }

string StorageType(DType dtype, int width) {
  if (dtype == ComputeType(dtype) && dtype != DType::kBool) return ValueType(dtype, width);
  return IntegerType(Bits(dtype), false) + Suffix(width);
}

string Literal(const ir::ExprNode& constant) {
  const string type = ValueType(constant.dtype);
  if (!IsFloat(constant.dtype)) {
    return StrCat("(", type, ")", static_cast<uint64_t>(constant.integer), "UL");
  }
  if (std::isnan(constant.real)) return StrCat("(", type, ")NAN");
  if (std::isinf(constant.real))
    return StrCat("(", type, constant.real < 0 ? ")-" : ")", "INFINITY");
  return absl::StrFormat("(%a%s)", constant.real, constant.dtype == DType::kFloat32 ? "f" : "");
}

string Lane(const string& vector, int lane, int width) {
  return width == 1 ? vector : StrCat(vector, ".s", absl::Hex(lane));
}

string FromLanes(const string& type, int width, const std::function<string(int)>& lane_text) {
  string text = StrCat("(", type, ")(");
  for (int lane = 0; lane < width; ++lane)
    absl::StrAppend(&text, lane ? ", " : "", lane_text(lane));
  return text + ")";
}

string Splat(DType dtype, const string& scalar, int width) {
  if (width == 1) return scalar;
  return StrCat("((", ValueType(dtype, width), dtype == DType::kBool ? ")(-" : ")(", scalar, "))");
}

string Operation(const ir::ExprNode& node, const std::vector<string>& operands, int width) {
  const string& a = operands.front();
  const string& b = operands.back();
  const DType from = node.operands[0].dtype();
  const bool is_float = IsFloat(from);
  const bool is_bool = from == DType::kBool;
  const auto infix = [&](const char* symbol) { return StrCat(a, " ", symbol, " ", b); };
  switch (node.op) {
    case ExprOp::kNeg:
      return "-" + a;
    case ExprOp::kAbs:
      if (is_float) return StrCat("fabs(", a, ")");
      return StrCat("as_", ValueType(from, width), "(abs(", a, "))");
    case ExprOp::kNot:
      return (is_bool ? "!" : "~") + a;
    case ExprOp::kIsNan:
      return AsBool(from, infix("!="), width);
    case ExprOp::kCast:
      return Conversion(from, node.dtype, a, width);
    case ExprOp::kNarrow:
      return Narrowing(static_cast<DType>(node.index), a, width);
    case ExprOp::kSin:
    case ExprOp::kCos:
    case ExprOp::kTan:
      // In PoCL's vector forms, one large angle spoils the lanes beside it.
      return FromLanes(ValueType(from, width), width, [&](int lane) {
        return StrCat(ir::Name(node.op), "(", Lane(a, lane, width), ")");
      });
    case ExprOp::kErf:
      if (from != DType::kFloat32) break;
      return StrCat("rational_erf", Suffix(width), "(", a, ")");
    case ExprOp::kAdd:
      return infix(is_bool ? "|" : "+");
    case ExprOp::kSub:
      return infix(is_bool ? "^" : "-");
    case ExprOp::kMul:
      return infix(is_bool ? "&" : "*");
    case ExprOp::kDiv:
      return is_float || DividesSafely(node) ? infix("/")
                                             : IntegerMacro("DIVIDE", node, a, b, width);
    case ExprOp::kRem:
      if (is_float) return StrCat("fmod(", a, ", ", b, ")");
      return DividesSafely(node) ? infix("%") : IntegerMacro("REMAINDER", node, a, b, width);
    case ExprOp::kPow:
      if (is_float) break;
      return FromLanes(ValueType(from, width), width, [&](int lane) {
        return StrCat("(", ValueType(from), ")integer_power(", Lane(a, lane, width), ", ",
                      Lane(b, lane, width), ")");
      });
    case ExprOp::kMin:
    case ExprOp::kMax:
      return Extreme(node, a, b);
    case ExprOp::kAnd:
      return infix("&");
    case ExprOp::kOr:
      return infix("|");
    case ExprOp::kXor:
      return infix("^");
    case ExprOp::kShiftLeft:
      return IntegerMacro("SHIFT_LEFT", node, a, b, width);
    case ExprOp::kShiftRight:
      return IntegerMacro("SHIFT_RIGHT", node, a, b, width);
    case ExprOp::kEqual:
      return AsBool(from, infix("=="), width);
    case ExprOp::kLess:
      return is_bool ? StrCat("!", a, " & ", b) : AsBool(from, infix("<"), width);
    case ExprOp::kLessEqual:
      return is_bool ? StrCat("!", a, " | ", b) : AsBool(from, infix("<="), width);
    case ExprOp::kSelect: {
      // Mesa 25.0's CPU driver crashes on `?:` between a byte and a constant.
      if (width == 1 && ValueBits(node.dtype) == 8) {
        return StrCat("select(", b, ", ", operands[1], ", (char)", a, ")");
      }
      const string mask =
          width == 1 ? "" : StrCat("convert_", IntegerType(ValueBits(node.dtype), true), width);
      return StrCat(mask, "(", a, ") ? ", operands[1], " : ", b);
    }
    default:
      break;
  }
  // The remaining ops are named after OpenCL's built-in functions.
  return StrCat(ir::Name(node.op), "(", absl::StrJoin(operands, ", "), ")");
}

string TwoUlpQuotient(const string& a, const string& b, int width) {
  return StrCat("TWO_ULP_QUOTIENT(", Suffix(width), ", ", a, ", ", b, ")");
}

bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

bool HasVectorAccess(DType dtype) {
  return dtype == ComputeType(dtype) || dtype == DType::kFloat16;
}

bool HasTexels(DType dtype) {
  return IsByte(dtype) || dtype == DType::kFloat16 ||
         (Bits(dtype) == 32 && dtype == ComputeType(dtype));
}

string TexelText(DType dtype, const string& image, const string& index, int width, bool in_half) {
  const char* kind = in_half ? "h" : IsFloat(dtype) ? "f" : IsSignedInteger(dtype) ? "i" : "ui";
  return FromLanes(in_half ? HalfType(width) : ValueType(dtype, width), width / 4, [&](int texel) {
    const string read = StrCat("read_image", kind, "(", image, ", ", image, "_first + (", index,
                               " >> 2) + ", texel, ")");
    return IsByte(dtype) ? StrCat("convert_", ValueType(dtype, 4), "(", read, ")") : read;
  });
}

string LoadText(DType dtype, const string& pointer, const string& index, int width, bool aligned) {
  string bits = StrCat(pointer, "[", index, "]");
  if (IsPacked(dtype)) {
    bits =
        StrCat("load_packed(", pointer, ", ", pointer, "_first + ", index, ", ", Bits(dtype), ")");
  } else if (const string words = WordArguments(dtype, width); aligned && !words.empty()) {
    bits = StrCat("LOAD_WORDS(", words, pointer, " + ", index, ")");
  } else if (width > 1 && aligned) {
    bits =
        StrCat("*(__global const ", StorageType(dtype, width), "*)(", pointer, " + ", index, ")");
  } else if (width > 1) {
    bits = StrCat("vload", width, "(0, ", pointer, " + ", index, ")");
  }
  return Decode(dtype, bits, width);
}

string StoreText(DType dtype, const string& pointer, const string& index, const string& value,
                 int width, bool aligned) {
  const string bits = Encode(dtype, value, width);
  if (IsPacked(dtype)) {
    return StrCat("store_packed(", pointer, ", ", pointer, "_first + ", index, ", ", Bits(dtype),
                  ", ", bits, ")");
  }
  if (width == 1) return StrCat(pointer, "[", index, "] = ", bits);
  if (!aligned) return StrCat("vstore", width, "(", bits, ", 0, ", pointer, " + ", index, ")");
  if (const string words = WordArguments(dtype, width); !words.empty()) {
    return StrCat("STORE_WORDS(", words, pointer, " + ", index, ", ", bits, ")");
  }
  return StrCat("*(__global ", StorageType(dtype, width), "*)(", pointer, " + ", index,
                ") = ", bits);
}

}  // namespace onnxcl::ops
