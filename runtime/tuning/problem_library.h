#pragma once

#include <vector>

#include "runtime/tuning/problem.h"

namespace onnxcl::tuning {

// MatMul and convolution.
std::vector<Problem> ProductProblems();
// Every other primitive.
std::vector<Problem> PrimitiveProblems();

}  // namespace onnxcl::tuning
