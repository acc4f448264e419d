#pragma once

#include <optional>

#include "runtime/ir/graph.h"

// Recognises the nodes around a product that gemm/few_rows.cl can compute with it.
namespace onnxcl::ops {

// An epilogue that multiplies a function of its own sum by a function of another tensor.
struct GatedEpilogue {
  // The other tensor's position in the node's inputs.
  int gate;
  // Formulas of Result: of the node's own sum, of the gate, and of the product of those two.
  ir::Expr own_factor;
  ir::Expr gate_factor;
  ir::Expr rest;
};

// If the gate is a MatMul of the same rows by weights of the same form, which nothing else reads.
std::optional<GatedEpilogue> FindGate(const ir::Node& matmul);

// The RMS norm that gives the MatMul's rows, if it has just `readers` and its epilogue is a gain.
ir::Value FindNorm(const ir::Node& matmul, int readers);
// A norm's epilogue as a multiple of Result, without its roundings to half; empty if it is none.
ir::Expr GainOf(const ir::Node& norm);

}  // namespace onnxcl::ops
