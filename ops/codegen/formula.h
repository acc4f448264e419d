#pragma once

#include <vector>

#include "runtime/planner/planner.h"

namespace onnxcl::ops {

using planner::Operand;
using Axes = std::vector<int>;

// A scalar formula whose reads refer to operands in memory.
struct Formula {
  ir::Expr expr;
  std::vector<Operand> inputs;

  // The operand's element.
  static Formula Of(const Operand& operand);
  // What a node reads: its prologue, or else its first operand.
  static Formula Prologue(const planner::Site& site);
  // What a node stores: its epilogue, or else its result.
  static Formula Epilogue(const planner::Site& site);

  // These add the operand to `inputs`.
  ir::Expr Read(const Operand& operand);
  ir::Expr Fetch(const Operand& operand, std::vector<ir::Expr> coordinates);
  // The expression of `other`, whose operands are added to `inputs`.
  ir::Expr Include(const Formula& other);
  // Puts `value` wherever the formula has Result.
  void ReplaceResult(const ir::Expr& value);
};

}  // namespace onnxcl::ops
