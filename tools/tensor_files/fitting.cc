#include "tools/tensor_files/fitting.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/base/error.h"
#include "runtime/base/narrow_float.h"

namespace onnxcl::files {
namespace {

// False if `to` cannot hold the element, rounding between floats aside.
bool CopyElement(const Tensor& from, Tensor& to, int64_t index) {
  const double value = from.GetDouble(index);
  if (IsFloat(to.dtype())) {
    to.SetDouble(index, value);
    return !std::isfinite(value) || std::abs(value) <= LargestFinite(to.dtype());
  }
  if (IsFloat(from.dtype())) {
    // Saturation stops one short of these, which no double can tell apart from them.
    if (value >= (to.dtype() == DType::kUInt64 ? 0x1p64 : 0x1p63)) return false;
    to.SetDouble(index, value);
  } else {
    to.SetInt(index, from.GetInt(index));
  }
  return to.GetDouble(index) == value;
}

Tensor Converted(const Tensor& from, DType dtype) {
  if (from.dtype() == DType::kString || dtype == DType::kString) {
    Fail(ErrorKind::kInvalidInput, "the model takes ", Name(dtype), ", not ", Name(from.dtype()));
  }
  Tensor to(dtype, from.extents());
  for (int64_t i = 0; i < from.size(); ++i) {
    if (CopyElement(from, to, i)) continue;
    Fail(ErrorKind::kInvalidInput, "the model takes ", Name(dtype), ", which cannot hold the ",
         Name(from.dtype()), " value ", from.GetDouble(i), " (element ", i, ")");
  }
  return to;
}

// The input's extents for `count` elements: of several unknown sizes, the last takes them all.
Extents ExtentsForCount(const ValueInfo& input, int64_t count) {
  if (!input.shape) return count == 1 ? Extents{} : Extents{count};
  Extents extents;
  int unknown = -1;
  for (const DeclaredDim& dim : *input.shape) {
    if (dim.size < 0) unknown = static_cast<int>(extents.size());
    extents.push_back(dim.size < 0 ? 1 : dim.size);
  }
  const int64_t known = ElementCount(extents);
  if (unknown >= 0 && known > 0) extents[unknown] = std::max<int64_t>(count / known, 1);
  return extents;
}

// Integers stay integers, which doubles cannot all hold.
std::optional<Tensor> ParseNumbers(const std::string& text, DType wanted) {
  const std::string plain = absl::StrReplaceAll(
      absl::AsciiStrToLower(text), {{"true", "1"}, {"false", "0"}, {"[", ""}, {"]", ""}});
  const DType widest = wanted == DType::kUInt64 ? wanted : DType::kInt64;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  for (const absl::string_view part : absl::StrSplit(plain, ',')) {
    if (!absl::SimpleAtod(part, &reals.emplace_back())) return std::nullopt;
    int64_t integer = 0;
    uint64_t natural = 0;
    if (widest == DType::kInt64 ? absl::SimpleAtoi(part, &integer)
                                : absl::SimpleAtoi(part, &natural)) {
      integers.push_back(widest == DType::kInt64 ? integer : static_cast<int64_t>(natural));
    } else if (IsInteger(wanted) && std::abs(reals.back()) >= 0x1p63) {
      Fail(ErrorKind::kInvalidInput, "the model takes ", Name(wanted), ", which cannot hold ",
           part);
    }
  }
  const Extents extents = {static_cast<int64_t>(reals.size())};
  return integers.size() == reals.size() ? Tensor::FromInts(widest, extents, integers)
                                         : Tensor::FromDoubles(DType::kFloat64, extents, reals);
}

}  // namespace

std::string FormatDeclaredShape(const ValueInfo& value) {
  if (!value.shape) return "any shape";
  if (value.shape->empty()) return "scalar";
  const auto format = [](std::string* text, const DeclaredDim& dim) {
    if (dim.size >= 0) {
      absl::StrAppend(text, dim.size);
    } else {
      absl::StrAppend(text, dim.name.empty() ? "?" : "{" + dim.name + "}");
    }
  };
  return absl::StrJoin(*value.shape, "x", format);
}

std::string FormatDeclaredType(const ValueInfo& value) {
  return absl::StrCat(value.is_optional ? "optional " : "", value.is_sequence ? "sequence of " : "",
                      Name(value.dtype));
}

bool MatchesDeclaredShape(const Extents& extents, const ValueInfo& input) {
  if (!input.shape) return true;
  return std::equal(
      extents.begin(), extents.end(), input.shape->begin(), input.shape->end(),
      [](int64_t extent, const DeclaredDim& dim) { return dim.size < 0 || dim.size == extent; });
}

Tensor FitArray(Tensor array, const ValueInfo& input, Notes& notes) {
  if (!MatchesDeclaredShape(array.extents(), input)) {
    Extents batched = array.extents();
    batched.insert(batched.begin(), 1);
    if (MatchesDeclaredShape(batched, input)) {
      notes.emplace_back("added a batch axis of 1");
      array = array.Reshaped(batched);
    } else if (input.shape->empty() && array.size() == 1) {
      array = array.Reshaped({});
    } else {
      Fail(ErrorKind::kInvalidInput, "the shape is ", FormatExtents(array.extents()),
           ", but the model expects ", FormatDeclaredShape(input));
    }
  }
  if (array.dtype() == input.dtype) return array;
  notes.push_back(absl::StrCat("converted ", Name(array.dtype()), " to ", Name(input.dtype)));
  return Converted(array, input.dtype);
}

Tensor FitRawBytes(std::string_view bytes, const ValueInfo& input, Notes& notes) {
  if (input.dtype == DType::kString) {
    Fail(ErrorKind::kInvalidInput, "strings come from .npy or .pb files, or a literal");
  }
  const auto is_unknown = [](const DeclaredDim& dim) { return dim.size < 0; };
  if (!input.shape || std::count_if(input.shape->begin(), input.shape->end(), is_unknown) > 1) {
    Fail(ErrorKind::kInvalidInput, "raw bytes do not tell the shape; pass --shape ", input.name,
         "=SHAPE");
  }
  const auto size = static_cast<int64_t>(bytes.size());
  const Extents extents = ExtentsForCount(input, size * 8 / Bits(input.dtype));
  const int64_t expected = ByteSize(input.dtype, ElementCount(extents));
  if (size != expected) {
    Fail(ErrorKind::kInvalidInput, "the file is not .npy, .npz, .pb, PNG or JPEG, and as raw ",
         Name(input.dtype), " of shape ", FormatExtents(extents), " it would have ", expected,
         " bytes, not ", size);
  }
  Tensor tensor(input.dtype, extents);
  std::memcpy(tensor.mutable_data(), bytes.data(), bytes.size());
  notes.push_back(absl::StrCat("read as raw ", Name(input.dtype), " ", FormatExtents(extents)));
  return tensor;
}

std::optional<Tensor> FitLiteral(const std::string& text, const ValueInfo& input) {
  if (input.dtype == DType::kString) {
    Tensor strings(DType::kString, ExtentsForCount(input, 1));
    for (int64_t i = 0; i < strings.size(); ++i) strings.mutable_string(i) = text;
    return strings;
  }
  const std::optional<Tensor> numbers = ParseNumbers(text, input.dtype);
  if (!numbers) return std::nullopt;
  const Tensor values = Converted(*numbers, input.dtype);
  Tensor tensor(input.dtype, ExtentsForCount(input, values.size()));
  if (values.size() != 1 && values.size() != tensor.size()) {
    Fail(ErrorKind::kInvalidInput, values.size(), " values do not fill the shape ",
         FormatDeclaredShape(input));
  }
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetBits(i, values.GetBits(i % values.size()));
  return tensor;
}

}  // namespace onnxcl::files
