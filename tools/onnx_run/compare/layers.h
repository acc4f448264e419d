#pragma once

#include "tools/onnx_run/compare/reference.h"
#include "tools/onnx_run/compare/result.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {

// The two sides on one input set, and where the findings go.
struct Analysis {
  Session& session;
  const Inputs& inputs;
  size_t set;
  Reference& reference;
  Comparison& comparison;
};

// Fills in the comparison's layers. The reference keeps our isolated value of each that diverges.
void CompareLayers(const Analysis& analysis, bool with_times);

// Whether a value of the layer is as close as the bound, or the rounding to steps, allows.
bool IsWithin(const Difference& difference, const LayerComparison& layer, double bound);

}  // namespace onnxcl::cli
