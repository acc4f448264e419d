#include "ops/codegen/approximations.h"

#include <gtest/gtest.h>

namespace onnxcl::ops {
namespace {

using ir::Expr;

Expr X() { return ir::Result(DType::kFloat32); }
bool MayBeTwoUlpOff(const Expr& formula, bool as_half) {
  return !TwoUlpDivisions(formula, as_half).empty();
}

TEST(TwoUlpDivisionTest, ActivationsMayBeOff) {
  EXPECT_TRUE(MayBeTwoUlpOff(ir::Sigmoid(X()), false));
  EXPECT_TRUE(MayBeTwoUlpOff(ir::Apply(ir::ExprOp::kErf, {X() / 1.41}), false));
  EXPECT_TRUE(MayBeTwoUlpOff(X() / 6 * X(), true));
}

TEST(TwoUlpDivisionTest, WhatIsStoredRoundedOrCancelledStaysExact) {
  const Expr quotient = X() / 3;
  EXPECT_FALSE(MayBeTwoUlpOff(quotient, false));
  EXPECT_FALSE(MayBeTwoUlpOff(ir::Floor(quotient), true));
  EXPECT_FALSE(MayBeTwoUlpOff(quotient - 1, true));
  EXPECT_FALSE(MayBeTwoUlpOff(ir::Tanh(quotient) * ir::Round(quotient), true));
}

TEST(CoarseErfTest, OnlyWhereNothingSeesTheErfItself) {
  const Expr erf = ir::Apply(ir::ExprOp::kErf, {X()});
  EXPECT_EQ(CoarseErfs(X() * (erf + 1)).size(), 1);
  EXPECT_TRUE(CoarseErfs(erf).empty());
  EXPECT_TRUE(CoarseErfs(erf + 1e-3).empty());
  EXPECT_TRUE(CoarseErfs((erf + 1) * erf).empty());
  EXPECT_TRUE(CoarseErfs(erf * (erf + 1)).empty());
}

}  // namespace
}  // namespace onnxcl::ops
