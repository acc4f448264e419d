#pragma once

#include <vector>

#include "runtime/compiler/problem.h"

namespace onnxcl::selftest {

using compiler::Problem;
using compiler::Sketch;

// MatMul and convolution.
std::vector<Problem> GemmProblems();
// Every other primitive.
std::vector<Problem> PrimitiveProblems();

}  // namespace onnxcl::selftest
