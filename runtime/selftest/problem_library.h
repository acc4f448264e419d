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
// Attention over ranges of keys, and the products of a decoder.
std::vector<Problem> DecoderProblems();
// Every other primitive.
std::vector<Problem> PrimitiveProblems();

}  // namespace onnxcl::selftest
