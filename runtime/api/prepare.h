#pragma once

#include <atomic>

#include "runtime/api/prepare_options.h"
#include "runtime/compiler/compiler.h"
#include "runtime/executor/executor.h"
#include "runtime/interpreter/model_program.h"

namespace onnxcl::api {

// Compiles, checks and loads every graph that inputs within the ranges need. `executor` is null if
// there is no device. `to_host` is by output.
PrepareReport Prepare(const interpreter::ModelProgram& program, compiler::Compiler& compiler,
                      executor::Executor* executor, const std::atomic<bool>& cancelled,
                      const std::vector<bool>& to_host, const PrepareOptions& options);

}  // namespace onnxcl::api
