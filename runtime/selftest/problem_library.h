#pragma once

#include <vector>

#include "runtime/compiler/problem.h"

namespace onnxcl::selftest {

using compiler::Problem;
using compiler::Sketch;

// MatMul and convolution.
std::vector<Problem> GemmProblems();
// Neighbours that one kernel can compute together.
std::vector<Problem> FusedProblems();
// Every other primitive.
std::vector<Problem> PrimitiveProblems();

}  // namespace onnxcl::selftest
