#pragma once

#include <string>

#include "ops/cl/emit_context.h"

// What the variants of attention share.
namespace onnxcl::ops {

inline constexpr int64_t kLargestFusedHead = 256;

Shape ScoreShape(const Site& site);
// Makes a score of the product of a query and a key, which is its Result.
Formula Score(const Site& site);
// As [..., N, D].
Operand KeysAsRows(const Site& site);
// Whether queries, keys and values are all of `dtype`, in heads that one kernel can hold.
bool CanFuse(const Site& site, DType dtype);

// How a kernel numbers the axes before the last: by a batch, and a query within it.
struct QueryAxes {
  Axes batch;
  Axes query;
};

// Adds name_pitch and name_batch(batch), for a matrix of the site's batch shape.
void AddMatrixAddresses(Kernel& kernel, const Site& site, const QueryAxes& axes,
                        const std::string& name, const Operand& matrix);
// Adds what include/attention/softmax.cl takes, `columns`, and store(batch, query, column).
void AddSoftmax(Kernel& kernel, const Site& site, const QueryAxes& axes, int store_width);
// Adds score(batch, query, key), for `width` keys.
void AddScore(Kernel& kernel, const Site& site, const QueryAxes& axes, int width);

}  // namespace onnxcl::ops
