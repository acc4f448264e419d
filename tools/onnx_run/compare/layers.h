#pragma once

#include "tools/onnx_run/compare/reference.h"
#include "tools/onnx_run/compare/result.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {

// An absolute bound of one step, with room for the rounding of the dequantised values.
inline double OneStep(double step) { return step * 1.001; }

// Fills in the layers, the divergence and the arbitration, for input set number `set`.
void CompareLayers(Session& session, const Inputs& inputs, size_t set, Reference& reference,
                   Comparison& comparison);

}  // namespace onnxcl::cli
