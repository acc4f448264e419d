#include "ops/codegen/rough_division.h"

#include <gtest/gtest.h>

namespace onnxcl::ops {
namespace {

using ir::Expr;

Expr X() { return ir::Result(DType::kFloat32); }
bool IsRough(const Expr& formula, bool as_half) {
  return !RoughDivisions(formula, as_half).empty();
}

TEST(RoughDivisionTest, ActivationsMayBeRough) {
  EXPECT_TRUE(IsRough(ir::Sigmoid(X()), false));
  EXPECT_TRUE(IsRough(ir::Apply(ir::ExprOp::kErf, {X() / 1.41}), false));
  EXPECT_TRUE(IsRough(X() / 6 * X(), true));
}

TEST(RoughDivisionTest, WhatIsStoredRoundedOrCancelledStaysExact) {
  const Expr quotient = X() / 3;
  EXPECT_FALSE(IsRough(quotient, false));
  EXPECT_FALSE(IsRough(ir::Floor(quotient), true));
  EXPECT_FALSE(IsRough(quotient - 1, true));
  EXPECT_FALSE(IsRough(ir::Tanh(quotient) * ir::Round(quotient), true));
}

}  // namespace
}  // namespace onnxcl::ops
