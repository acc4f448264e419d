#pragma once

#include <vector>

#include "ops/cl/gemm/variant.h"

// A decoder's products on GPUs: a few rows by constant weights, float or block-quantized. The
// kernel takes in an RMS norm before it, and the gate of a gated linear unit beside it.
namespace onnxcl::ops {

// Needs Gemm::matmul, and also computes what that claimed.
extern const GemmVariant kFewRowsGemm;

// The norm and the gate, where the node has them and the variant is its default.
std::vector<ir::Value> ClaimForFewRows(const TargetPolicy& policy, const ir::Node& matmul);
bool PrefersFewRows(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
