#pragma once

#include <optional>
#include <vector>

#include "tools/onnx_run/arguments.h"
#include "tools/onnx_run/compare/result.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {

// An absolute bound of one step, with room for the rounding of the dequantised values.
inline double OneStep(double step) { return step * 1.001; }

// Decides what each output must meet: the flags, else the folder's bounds, else the defaults.
class Bounds {
 public:
  Bounds(const Arguments& arguments, FolderSettings folder, bool model_is_narrow);

  Tolerance ForOutput(size_t index, DType dtype, std::optional<double> step) const;
  // For a quantized model whose layers are each right.
  Tolerance ForOutputOfRightLayers(size_t index, DType dtype, std::optional<double> step) const;
  double ForLayers() const;

 private:
  Tolerance flags_;
  FolderSettings folder_;
  double default_rel_l2_;
  bool narrower_than_folder_;
};

// How one run's outputs fare.
struct Score {
  bool passed = true;
  // The worst error as a multiple of its bound.
  double excess = 0;
  // The worst of the outputs that failed in the comparison, or of all if none did.
  double rel_l2 = 0;
};

Score ScoreOutputs(const std::vector<Datum>& ours, const std::vector<Datum>& theirs,
                   const Comparison& comparison);
// Whether they meet OutputComparison::tolerance_without_layers.
bool PassWithoutLayers(const std::vector<Datum>& ours, const std::vector<Datum>& theirs,
                       const Comparison& comparison);

}  // namespace onnxcl::cli
