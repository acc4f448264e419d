#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "runtime/base/error.h"
#include "tools/tensor_files/numpy.h"
#include "tools/tensor_files/text.h"

namespace onnxcl::files {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostAxes = 64;

struct TypeCode {
  const char* code;
  DType dtype;
};
constexpr TypeCode kTypeCodes[] = {
    {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
    {"i1", DType::kInt8},    {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},   {"u1", DType::kUInt8},   {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},  {"u8", DType::kUInt64},  {"b1", DType::kBool},
};

struct Header {
  DType dtype = DType::kFloat32;
  int64_t item_bytes = 0;
  // The stretch that byte order applies to: a number, or a character.
  int64_t unit_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Extents extents;
};

void Require(bool condition, const char* damage) {
  if (!condition) Fail(ErrorKind::kInvalidInput, "damaged .npy file: ", damage);
}

// What follows `key` and its colon in the header, which is a Python dictionary.
absl::string_view ValueOf(const std::string& header, const char* key) {
  const size_t colon = header.find(':', header.find(key));
  Require(colon != std::string::npos, "its header lacks a field");
  return absl::StripLeadingAsciiWhitespace(absl::string_view(header).substr(colon + 1));
}

void ParseType(absl::string_view text, Header& header) {
  if (!absl::ConsumePrefix(&text, "'") && !absl::ConsumePrefix(&text, "\"")) {
    Fail(ErrorKind::kInvalidInput, "the array is structured; save one field of it");
  }
  text = text.substr(0, text.find_first_of("'\""));
  header.big_endian = absl::StartsWith(text, ">");
  text.remove_prefix(std::min(text.find_first_not_of("<>|="), text.size()));
  for (const TypeCode& type : kTypeCodes) {
    if (text != type.code) continue;
    header.dtype = type.dtype;
    header.item_bytes = header.unit_bytes = ByteSize(type.dtype, 1);
    return;
  }
  int32_t length = 0;
  const bool is_text = absl::StartsWith(text, "U") || absl::StartsWith(text, "S");
  if (is_text && absl::SimpleAtoi(text.substr(1), &length) && length > 0) {
    header.dtype = DType::kString;
    header.unit_bytes = text[0] == 'U' ? 4 : 1;
    header.item_bytes = header.unit_bytes * length;
    return;
  }
  if (absl::StartsWith(text, "O")) {
    Fail(ErrorKind::kInvalidInput, "the array holds pickled Python objects; save a plain array");
  }
  Fail(ErrorKind::kInvalidInput, "NumPy type '", Printable(std::string(text.substr(0, 20))),
       "' is not supported; save numbers, booleans or strings");
}

Extents ParseExtents(absl::string_view text) {
  Require(absl::ConsumePrefix(&text, "(") && absl::StrContains(text, ')'), "its shape is no tuple");
  Extents extents;
  for (absl::string_view part :
       absl::StrSplit(text.substr(0, text.find(')')), ',', absl::SkipWhitespace())) {
    absl::ConsumeSuffix(&part, "L");  // Written by Python 2.
    int64_t extent = 0;
    Require(absl::SimpleAtoi(part, &extent) && extent >= 0, "its shape has a bad size");
    extents.push_back(extent);
  }
  Require(extents.size() <= kMostAxes, "its shape has too many axes");
  return extents;
}

// Leaves `bytes` at the elements.
Header ConsumeHeader(std::string_view& bytes) {
  Require(IsNpy(bytes), "it does not start with NumPy's signature");
  Require(bytes.size() >= 12, "it is truncated");
  const int version = bytes[kMagic.size()];
  Require(version >= 1 && version <= 3, "its format version is unknown");
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kMagic.size() + 2, length_bytes);
  bytes.remove_prefix(kMagic.size() + 2 + length_bytes);
  Require(length <= bytes.size(), "it is truncated");
  const std::string text(bytes.substr(0, length));
  bytes.remove_prefix(length);

  Header header;
  ParseType(ValueOf(text, "descr"), header);
  header.fortran_order = absl::StartsWith(ValueOf(text, "fortran_order"), "True");
  header.extents = ParseExtents(ValueOf(text, "shape"));
  return header;
}

std::string ToRowMajor(const std::string& data, const Header& header) {
  const Extents& extents = header.extents;
  const int64_t count = ElementCount(extents);
  std::string result(data.size(), '\0');
  for (int64_t source = 0; source < count; ++source) {
    int64_t rest = source;
    int64_t target = 0;
    for (const int64_t extent : extents) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&result[target * header.item_bytes], &data[source * header.item_bytes],
                header.item_bytes);
  }
  return result;
}

std::string DecodeString(const char* item, const Header& header) {
  std::u32string characters(header.item_bytes / 4, U'\0');
  std::memcpy(characters.data(), item, characters.size() * 4);
  std::string text =
      header.unit_bytes == 4 ? ToUtf8(characters) : std::string(item, header.item_bytes);
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

std::string WithHeader(const std::string& type, const Extents& extents, std::string_view data) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefixBytes = 10;
  std::string header = absl::StrCat("{'descr': '<", type, "', 'fortran_order': False, 'shape': (");
  for (const int64_t extent : extents) absl::StrAppend(&header, extent, ", ");
  header += "), }";
  header.append(kAlignment - 1 - (kPrefixBytes + header.size()) % kAlignment, ' ');
  header += '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(data);
}

std::string SerializeStrings(const Tensor& tensor) {
  std::vector<std::u32string> items;
  size_t longest = 1;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    items.push_back(FromUtf8(tensor.string(i)));
    longest = std::max(longest, items.back().size());
  }
  std::string data;
  for (std::u32string& item : items) {
    item.resize(longest);
    data.append(reinterpret_cast<const char*>(item.data()), longest * 4);
  }
  return WithHeader(absl::StrCat("U", longest), tensor.extents(), data);
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor ParseNpy(std::string_view bytes) {
  const Header header = ConsumeHeader(bytes);
  const int64_t count = ElementCount(header.extents);
  if (count > static_cast<int64_t>(bytes.size()) / header.item_bytes) {
    Fail(ErrorKind::kInvalidInput, "truncated .npy file: ", bytes.size(), " bytes are too few for ",
         Name(header.dtype), " ", FormatExtents(header.extents));
  }
  if (static_cast<int64_t>(bytes.size()) > count * header.item_bytes) {
    Fail(ErrorKind::kInvalidInput, "the .npy file has more data than one ", Name(header.dtype), " ",
         FormatExtents(header.extents), " array; save several arrays with numpy.savez");
  }
  std::string data(bytes);
  if (header.big_endian) {
    for (auto unit = data.begin(); unit != data.end(); unit += header.unit_bytes) {
      std::reverse(unit, unit + header.unit_bytes);
    }
  }
  if (header.fortran_order) data = ToRowMajor(data, header);
  if (header.dtype == DType::kBool) {
    for (char& value : data) value = value != 0 ? 1 : 0;
  }

  Tensor tensor(header.dtype, header.extents);
  if (header.dtype != DType::kString) {
    std::memcpy(tensor.mutable_data(), data.data(), data.size());
    return tensor;
  }
  for (int64_t i = 0; i < count; ++i) {
    tensor.mutable_string(i) = DecodeString(&data[i * header.item_bytes], header);
  }
  return tensor;
}

std::string SerializeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return SerializeStrings(tensor);
  for (const TypeCode& type : kTypeCodes) {
    if (type.dtype != tensor.dtype()) continue;
    const std::string_view data(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
    return WithHeader(type.code, tensor.extents(), data);
  }
  return SerializeNpy(
      Tensor::FromDoubles(ComputeType(tensor.dtype()), tensor.extents(), tensor.ToDoubles()));
}

}  // namespace onnxcl::files
