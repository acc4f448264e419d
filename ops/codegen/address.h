#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {

// An int in generated code: 0 or 1 in every run, or else `text`, which only a run can tell.
struct IntText {
  enum class Kind { kZero, kOne, kUnknown };

  Kind kind = Kind::kZero;
  std::string text = "0";

  bool is_zero() const { return kind == Kind::kZero; }
  bool is_one() const { return kind == Kind::kOne; }
};

inline IntText operator+(const IntText& a, const IntText& b) {
  return a.is_zero()
             ? b
             : IntText{IntText::Kind::kUnknown, absl::StrCat("(", a.text, " + ", b.text, ")")};
}

// Where lanes find their elements: lane 0 at the sum of `terms`, and the others `step` apart.
// Coordinates stay apart from their strides until a load or store asks for the text.
struct Address {
  struct Term {
    std::string coordinate;
    IntText stride;
  };

  std::vector<Term> terms;
  IntText step;
  bool aligned = false;

  void Add(std::string coordinate, const IntText& stride) {
    if (!stride.is_zero()) terms.push_back({std::move(coordinate), stride});
  }
  std::string Index() const { return IndexFrom("0"); }
  std::string IndexFrom(const std::string& start) const {
    std::string sum = "(" + start;
    for (const Term& term : terms)
      absl::StrAppend(&sum, " + ", term.coordinate, " * ", term.stride.text);
    return sum + ")";
  }
  std::string LaneIndex(const std::string& first, int lane) const {
    return absl::StrCat(first, " + ", lane, " * ", step.text);
  }
  // Whether one access moves all lanes.
  bool IsVector(DType dtype) const { return step.is_one() && HasVectorAccess(dtype); }
};

}  // namespace onnxcl::ops
