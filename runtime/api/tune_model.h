#pragma once

#include "frontend/model_info.h"
#include "runtime/interpreter/model_program.h"
#include "runtime/tuning/tuner.h"

namespace onnxcl {

// Runs the model once on host `inputs`, then searches for quicker kernels for what that run did.
// Models loaded later with the same device, cache folder and options use the results.
tuning::TuneReport TuneModel(const ModelSource& source, const ocl::Device& device,
                             const ModelOptions& model, Span<Datum> inputs,
                             const tuning::TuneOptions& options);
// The same for a program that has compiled nothing yet. Its `fp32_nodes` are matched already.
tuning::TuneReport TuneProgram(const interpreter::ModelProgram& program, const ocl::Device& device,
                               const ModelOptions& model, Span<Datum> inputs,
                               const tuning::TuneOptions& options);

}  // namespace onnxcl
