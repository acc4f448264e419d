#pragma once

#include <random>

#include "runtime/compiler/checks/host_memory.h"

namespace onnxcl::compiler {

// Deliberate rounding errors. How far they move an answer shows how far a right kernel may be off.
struct Noise {
  // Relative to each value in a formula.
  double in_formulas = 0;
  // Relative to the largest of a primitive's results.
  double in_results = 0;
  int seed = 0;
};

// Works out parts of sites' results with the host reference.
class KnownAnswer {
 public:
  // `sites` are those of one step. What one reads from another is worked out too, and written to
  // `memory`. `dims` come from SymbolTable::ActualValues.
  KnownAnswer(Span<const planner::Site*> sites, HostMemory& memory, Span<int64_t> dims,
              const Noise& noise = {})
      : sites_(sites), memory_(memory), dims_(dims), noise_(noise), random_(noise.seed) {}

  // The elements of crop.result.
  Tensor Of(const planner::Site& site, const Crop& crop);

 private:
  Tensor Primitive(const planner::Site& site, const Crop& crop);
  // The formula over `box` alone. What it reads is appended to `tensors`.
  ir::Expr Localized(const planner::Site& site, const ir::Expr& formula, const Box& box,
                     const ir::Expr& result, std::vector<Tensor>& tensors);
  ir::Expr FlatFetch(const planner::Operand& operand, ir::ExprNode fetch,
                     std::vector<Tensor>& tensors);
  void ComputeSources(const planner::Operand& operand, const Box& box);
  Tensor Read(const planner::Operand& operand, const Box& box);
  ir::Expr Noisy(const ir::Expr& x);
  // Between half of `most` and all of it, of either sign.
  double Error(double most);

  Span<const planner::Site*> sites_;
  HostMemory& memory_;
  Span<int64_t> dims_;
  Noise noise_;
  std::mt19937_64 random_;
};

}  // namespace onnxcl::compiler
