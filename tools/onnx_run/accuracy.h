#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/tensor.h"

namespace onnxcl::cli {

// A tensor passes if it is within `rel_l2`, or if every element is within atol + rtol * |wanted|.
// With no bound at all, ONNX's own apply to floats, and other types must be equal.
struct Tolerance {
  std::optional<double> rel_l2;
  std::optional<double> atol;
  std::optional<double> rtol;

  bool empty() const { return !rel_l2 && !atol && !rtol; }
  bool operator==(const Tolerance&) const = default;
};

// "relative L2 0.0001", "atol 60", ...
std::string Describe(const Tolerance& tolerance);

// How two tensors differ. NaN matches NaN, and an infinity itself; any other pair with one of them,
// unequal strings, and unequal shapes make the errors infinite.
struct Difference {
  double max_abs = 0;
  double rel_l2 = 0;
  double cosine = 1;
  // Of the finite elements, and for one tensor only.
  double error_l2 = 0;
  double wanted_l2 = 0;
  int64_t elements = 0;
  double largest_wanted = 0;  // Of the finite magnitudes.
  int64_t nans = 0;
  int64_t infinities = 0;
  int64_t wanted_nans = 0;
  int64_t wanted_infinities = 0;
  // Elements that are NaN or infinite where a finite value is wanted.
  int64_t overflows = 0;
};

Difference Measure(const Tensor& got, const Tensor& wanted);
void KeepWorst(const Difference& item, Difference& all);
// For a sequence, the worst of its tensors.
Difference Measure(const Datum& got, const Datum& wanted);

// Says why `got` fails, or nothing if it passes. Types and shapes must be equal.
std::optional<std::string> FindMismatch(const Datum& got, const Datum& wanted,
                                        const Tolerance& tolerance);

// The length of a row of class scores: the last extent above 1.
int64_t ClassCount(const Tensor& scores);
// The best `k` classes of a row, the best first. NaN comes last.
std::vector<int64_t> TopClasses(const Tensor& scores, int64_t row, int k);

}  // namespace onnxcl::cli
