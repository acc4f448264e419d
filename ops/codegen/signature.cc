#include "ops/codegen/signature.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "ops/codegen/c_text.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

using absl::StrCat;
using planner::Argument;
using std::string;
using Kind = Argument::Kind;

constexpr int kNumberLanes = planner::kPackedNumbers;
constexpr int kHandleBytes = 8;
// OpenCL allows one argument for each 8 bytes of the limit, and never more than this.
constexpr int64_t kMostArguments = 255;
// What each kernel of a family has for its ending, once or twice. A buffer also takes a number.
constexpr int kEndingBuffers = 6;
constexpr int kEndingNumbers = 24;
constexpr int kFamilyAnchors = 2;

// Each costs a little in the launch and in the kernel, and only pays for several operands.
int AnchorsFor(int64_t buffers) {
  return buffers < 2 ? 0 : buffers < 4 ? 1 : buffers < 9 ? 2 : planner::kMostAnchors;
}

bool IsSize(const Argument& argument) {
  return argument.kind == Kind::kInt || argument.kind == Kind::kLong ||
         argument.kind == Kind::kDivisor;
}

int BytesOf(const Argument& number) {
  if (number.kind == Kind::kBits) return number.size;
  return number.kind == Kind::kInt || number.kind == Kind::kLaunchNumber ? 4 : 8;
}

// Empty unless the number is the same in every run.
string LiteralOf(const string& type, const Argument& number) {
  if (number.kind == Kind::kBits) {
    const char* bits = number.size == 8   ? "ulong"
                       : number.size == 4 ? "uint"
                       : number.size == 2 ? "ushort"
                                          : "uchar";
    return StrCat("as_", type, "((", bits, ")", number.bits, "UL)");
  }
  const int64_t value = number.value.actual();
  // One that does not fit stays an argument, whose range is checked.
  if (!IsSize(number) || !number.value.is_constant() || !std::in_range<int32_t>(value)) return "";
  if (number.kind != Kind::kDivisor) return StrCat(value);
  const auto [multiplier, shift] = planner::MakeDivisor(value);
  return StrCat("(uint2)(", multiplier, "u, ", shift, "u)");
}

}  // namespace

class Signature::Writer {
 public:
  enum class Form { kUsual, kOfFamily, kSparing };

  Writer(Span<Parameter> parameters, bool packs_numbers, int anchors, Form form)
      : packs_numbers_(packs_numbers), anchors_(anchors), form_(form) {
    for (int i = 0; i < anchors_; ++i)
      Declare("__global uchar*", StrCat("anchor", i), kHandleBytes);
    for (const Parameter& parameter : parameters) {
      const string known = form == Form::kSparing ? KnownValue(parameter) : "";
      known.empty() ? Pass(parameter) : Bind(parameter.type, parameter.name, known);
      if (!parameter.of_ending) shared_ = bindings_;
    }
    const int own_vectors = (packed_ + kNumberLanes - 1) / kNumberLanes;
    if (form == Form::kOfFamily) {
      const auto ending =
          parameters.last(std::ranges::count(parameters, true, &Parameter::of_ending));
      const auto buffers = static_cast<int>(std::ranges::count_if(ending, IsBuffer));
      const auto numbers = static_cast<int>(ending.size());
      const int rooms = buffers > kEndingBuffers || numbers > kEndingNumbers ? 2 : 1;
      spare_buffers_ = rooms * kEndingBuffers - buffers;
      spare_numbers_ = rooms * kEndingNumbers - numbers;
      absl::StrAppend(&shared_, rooms);
      spare_vectors_ = (packed_ + spare_numbers_ + kNumberLanes - 1) / kNumberLanes - own_vectors;
    }
    for (int i = 0; i < spare_buffers_; ++i) {
      Declare("__global uchar* restrict", StrCat("spare_buffer", i), kHandleBytes);
    }
    for (int i = 0; i < own_vectors + spare_vectors_; ++i) {
      Declare("const ulong16", StrCat(i < own_vectors ? "numbers" : "spare_numbers", i),
              kNumberLanes * 8);
    }
  }

  static bool IsBuffer(const Parameter& parameter) {
    return parameter.argument.kind == Kind::kBuffer;
  }

  bool Fits(int64_t most_bytes) const {
    return spare_buffers_ >= 0 && spare_numbers_ >= 0 && bytes_ <= most_bytes &&
           std::ssize(declarations_) <= std::min(most_bytes / kHandleBytes, kMostArguments);
  }
  int64_t bytes() const { return bytes_; }

  Text Finish(planner::Launch& launch) {
    for (const Parameter* parameter : passed_) launch.arguments.push_back(parameter->argument);
    launch.anchors = anchors_;
    launch.spare_buffers = spare_buffers_;
    launch.spare_vectors = spare_vectors_;
    const string parameters = absl::StrJoin(declarations_, ", ");
    if (form_ != Form::kOfFamily) return {parameters, bindings_};
    return {parameters, bindings_, absl::StrJoin(names_, ", "), shared_};
  }

 private:
  string KnownValue(const Parameter& parameter) const {
    const Argument& argument = parameter.argument;
    const auto twin = std::ranges::find_if(passed_, [&](const Parameter* other) {
      return IsSize(argument) && other->argument.kind == argument.kind &&
             Same(other->argument.value, argument.value);
    });
    return twin != passed_.end() ? (*twin)->name : LiteralOf(parameter.type, argument);
  }

  // The offset of a buffer from its own base, which is null if an anchor stands for it.
  string OffsetOf(const string& name) const {
    if (anchors_ == 0) return name + "_at";
    string anchor;
    for (int i = 0; i < anchors_; ++i) {
      absl::StrAppend(&anchor, "(uint)(", name, "_at >> 32) & ", planner::AnchorBit(i) >> 32,
                      "u ? (ulong)anchor", i, " : ");
    }
    return StrCat("((", anchor, "0) + (", name, "_at & ", planner::AnchorBit(0) - 1, "UL))");
  }

  void Pass(const Parameter& parameter) {
    const auto& [type, name, argument, of_ending] = parameter;
    passed_.push_back(&parameter);
    if (argument.kind == Kind::kImage || argument.kind == Kind::kTexels) {
      return Declare(type, name, kHandleBytes);
    }
    if (argument.kind != Kind::kBuffer) return PassNumber(type, name, BytesOf(argument));
    // Another ending may write the buffer that it has in this place.
    const bool is_const =
        type.starts_with("__global const ") && !(of_ending && form_ == Form::kOfFamily);
    Declare(is_const ? "__global const uchar* restrict" : "__global uchar* restrict",
            name + "_base", kHandleBytes);
    PassNumber("ulong", name + "_at", 8);
    absl::StrAppend(&bindings_, type, " const ", name, " = (", type, ")(", name, "_base + ",
                    OffsetOf(name), "); ");
  }

  void PassNumber(const string& type, const string& name, int bytes) {
    if (!packs_numbers_) return Declare("const " + type, name, bytes);
    const string lane =
        Lane(StrCat("numbers", packed_ / kNumberLanes), packed_ % kNumberLanes, kNumberLanes);
    ++packed_;
    const bool reinterprets = type == "uint2" || type == "double" || type == "float";
    Bind(type, name,
         StrCat(reinterprets ? "as_" + type : "", type == "float" ? "((uint)" : "(", lane, ")"));
  }

  void Declare(const string& type, const string& name, int bytes) {
    declarations_.push_back(StrCat(type, " ", name));
    names_.push_back(name);
    bytes_ = (bytes_ + bytes - 1) / bytes * bytes + bytes;
  }

  void Bind(const string& type, const string& name, const string& value) {
    absl::StrAppend(&bindings_, "const ", type, " ", name, " = ", value, "; ");
  }

  bool packs_numbers_;
  int anchors_;
  Form form_;
  std::vector<const Parameter*> passed_;
  std::vector<string> declarations_;
  std::vector<string> names_;
  string bindings_;
  // Those that come before the ending's.
  string shared_;
  int packed_ = 0;
  int spare_buffers_ = 0;
  int spare_numbers_ = 0;
  int spare_vectors_ = 0;
  int64_t bytes_ = 0;
};

void Signature::Add(string type, string name, const Argument& argument, bool of_ending) {
  parameters_.push_back({std::move(type), std::move(name), argument, of_ending});
}

Signature::Text Signature::Write(int64_t most_bytes, bool has_anchors,
                                 std::optional<int> ending_number, planner::Launch& launch) const {
  using enum Writer::Form;
  if (ending_number && launch.packs_numbers) {
    std::vector<Parameter> ordered = parameters_;
    ordered.push_back({"int", "ending_number", {Kind::kInt, *ending_number}});
    std::ranges::stable_sort(ordered, {}, &Parameter::of_ending);
    Writer member(ordered, launch.packs_numbers, has_anchors ? kFamilyAnchors : 0, kOfFamily);
    if (member.Fits(most_bytes)) return member.Finish(launch);
  }
  const int anchors = AnchorsFor(std::ranges::count_if(parameters_, Writer::IsBuffer));
  Writer usual(parameters_, launch.packs_numbers, has_anchors ? anchors : 0, kUsual);
  if (usual.Fits(most_bytes)) return usual.Finish(launch);
  launch.packs_numbers = false;
  Writer sparing(parameters_, launch.packs_numbers, /*anchors=*/0, kSparing);
  if (sparing.Fits(most_bytes)) return sparing.Finish(launch);
  Fail(ErrorKind::kLimit, "its kernel's arguments take ", sparing.bytes(),
       " bytes, and the device allows ", most_bytes, ", with one argument for each 8; ",
       "disabling the pass 'fuse' makes smaller kernels");
}

}  // namespace onnxcl::ops
