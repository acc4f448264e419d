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

constexpr int kNumberLanes = 16;
constexpr int kHandleBytes = 8;
// OpenCL allows one argument for each 8 bytes of the limit, and never more than this.
constexpr int64_t kMostArguments = 255;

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
  Writer(Span<Parameter> parameters, bool packs_numbers, bool has_anchors, bool saves_room)
      : packs_numbers_(packs_numbers) {
    const auto is_buffer = [](const Parameter& p) { return p.argument.kind == Kind::kBuffer; };
    anchors_ = has_anchors ? AnchorsFor(std::ranges::count_if(parameters, is_buffer)) : 0;
    for (int i = 0; i < anchors_; ++i) Declare(StrCat("__global uchar* anchor", i), kHandleBytes);
    for (const Parameter& parameter : parameters) {
      const string known = saves_room ? KnownValue(parameter) : "";
      known.empty() ? Pass(parameter) : Bind(parameter.type, parameter.name, known);
    }
    for (int first = 0; first < packed_; first += kNumberLanes) {
      Declare(StrCat("const ulong16 numbers", first / kNumberLanes), kNumberLanes * 8);
    }
  }

  bool Fits(int64_t most_bytes) const {
    return bytes_ <= most_bytes &&
           std::ssize(declarations_) <= std::min(most_bytes / kHandleBytes, kMostArguments);
  }
  int64_t bytes() const { return bytes_; }

  Text Finish(planner::Launch& launch) {
    for (const Parameter* parameter : passed_) launch.arguments.push_back(parameter->argument);
    launch.anchors = anchors_;
    return {absl::StrJoin(declarations_, ", "), bindings_};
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
    const auto& [type, name, argument] = parameter;
    passed_.push_back(&parameter);
    if (argument.kind == Kind::kImage || argument.kind == Kind::kTexels) {
      return Declare(StrCat(type, " ", name), kHandleBytes);
    }
    if (argument.kind != Kind::kBuffer) return PassNumber(type, name, BytesOf(argument));
    const char* space = type.starts_with("__global const ") ? "__global const " : "__global ";
    Declare(StrCat(space, "uchar* restrict ", name, "_base"), kHandleBytes);
    PassNumber("ulong", name + "_at", 8);
    absl::StrAppend(&bindings_, type, " const ", name, " = (", type, ")(", name, "_base + ",
                    OffsetOf(name), "); ");
  }

  void PassNumber(const string& type, const string& name, int bytes) {
    if (!packs_numbers_) return Declare(StrCat("const ", type, " ", name), bytes);
    const string lane =
        Lane(StrCat("numbers", packed_ / kNumberLanes), packed_ % kNumberLanes, kNumberLanes);
    ++packed_;
    const bool reinterprets = type == "uint2" || type == "double" || type == "float";
    Bind(type, name,
         StrCat(reinterprets ? "as_" + type : "", type == "float" ? "((uint)" : "(", lane, ")"));
  }

  void Declare(string declaration, int bytes) {
    declarations_.push_back(std::move(declaration));
    bytes_ = (bytes_ + bytes - 1) / bytes * bytes + bytes;
  }

  void Bind(const string& type, const string& name, const string& value) {
    absl::StrAppend(&bindings_, "const ", type, " ", name, " = ", value, "; ");
  }

  bool packs_numbers_;
  int anchors_;
  std::vector<const Parameter*> passed_;
  std::vector<string> declarations_;
  string bindings_;
  int packed_ = 0;
  int64_t bytes_ = 0;
};

void Signature::Add(string type, string name, const Argument& argument) {
  parameters_.push_back({std::move(type), std::move(name), argument});
}

Signature::Text Signature::Write(int64_t most_bytes, bool has_anchors,
                                 planner::Launch& launch) const {
  Writer usual(parameters_, launch.packs_numbers, has_anchors, /*saves_room=*/false);
  if (usual.Fits(most_bytes)) return usual.Finish(launch);
  launch.packs_numbers = false;
  Writer sparing(parameters_, launch.packs_numbers, /*has_anchors=*/false, /*saves_room=*/true);
  if (sparing.Fits(most_bytes)) return sparing.Finish(launch);
  Fail(ErrorKind::kLimit, "its kernel's arguments take ", sparing.bytes(),
       " bytes, and the device allows ", most_bytes, ", with one argument for each 8; ",
       "disabling the pass 'fuse' makes smaller kernels");
}

}  // namespace onnxcl::ops
