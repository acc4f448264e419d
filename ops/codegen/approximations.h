#pragma once

#include <unordered_set>

#include "runtime/ir/expr.h"

namespace onnxcl::ops {

// The float32 divisions of a formula whose last two bits cannot matter, because a neighbouring op
// is inexact anyway or the value is then stored as a half.
std::unordered_set<const ir::ExprNode*> TwoUlpDivisions(const ir::Expr& root,
                                                        bool is_stored_as_half);

// The float32 error functions that are only added to 1, as in GELU, which hides a small one's
// error.
std::unordered_set<const ir::ExprNode*> CoarseErfs(const ir::Expr& root);

}  // namespace onnxcl::ops
