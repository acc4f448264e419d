#pragma once

#include <vector>

#include "runtime/ir/graph.h"

// Reading, measuring and editing the formulas of nodes.
namespace onnxcl::passes {

// A node's formulas, detached so that they can be combined.
struct Formulas {
  // What the primitive reads by itself.
  std::vector<ir::Value> operands;
  // Over `domain`: a Map's element, the operand of a Reduce, Softmax or Norm, Attention's score, or
  // an Append's new entries.
  ir::Expr body;
  Shape domain;
  ir::Expr epilogue;
};

bool TakesEpilogue(const ir::Node& node);
inline bool HasFormulas(const ir::Node& node) {
  return node.Is<ir::MapOp>() || node.Is<ir::AppendOp>() || TakesEpilogue(node);
}
// The leading inputs, which the primitive reads by itself and not through a formula.
Span<ir::Value> OwnOperands(const ir::Node& node);

Formulas GetFormulas(const ir::Node& node);
// Also rebuilds the node's inputs.
void SetFormulas(ir::Node& node, const Formulas& formulas);
// The detached formula of a Map; empty for other nodes.
ir::Expr MapFormula(ir::Value node);

// What a reader sees once `element` has been stored as `dtype`. A float16 keeps its extra
// precision, as in sums; an explicit Cast has its rounding in the formula already.
ir::Expr AsStored(const ir::Expr& element, DType dtype);
ir::Expr ReplaceReads(const ir::Expr& formula, ir::Value source, const ir::Expr& replacement);

struct Accesses {
  bool reads = false;
  int fetches = 0;
};
Accesses CountAccesses(const ir::Expr& formula, ir::Value source);

struct Cost {
  int operations = 0;
  // Has a root, a power or a transcendental function.
  bool has_slow_operation = false;
};
Cost Measure(const ir::Expr& formula);
// Repeating it costs less than a trip through memory.
inline bool IsCheap(const Cost& cost) { return cost.operations <= 6 && !cost.has_slow_operation; }

// Whether a value that is Read over `domain` has all its axes, and so is not broadcast.
bool Fills(ir::Value value, Span<Dim> domain);
// The same number at every position.
bool IsUniform(const ir::Expr& formula);

// The distinct readers of each scheduled node, by id. A graph output has a null reader.
std::vector<std::vector<ir::Value>> FindReaders(const ir::Graph& graph, Span<ir::Value> schedule);

}  // namespace onnxcl::passes
