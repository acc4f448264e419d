#pragma once

#include <functional>
#include <set>

#include "tools/onnx_run/compare/bounds.h"
#include "tools/onnx_run/compare/layers.h"

namespace onnxcl::cli {

// Sees our value of a layer, before it is replaced, and how that differs from the reference's.
using LayerWatcher = std::function<void(size_t layer, const Tensor& ours, const Difference&)>;

// Runs with the reference's values in place of ours for the `replaced` layers.
Score RunReplacing(const Analysis& analysis, const std::set<size_t>& replaced,
                   const std::set<size_t>& watched = {}, const LayerWatcher& watch = {});

// Whether a substitution that leaves `after` shows that it removed the cause of `before`.
bool Cures(const Score& after, double rel_l2_before);

// Fills in the comparison's suspects and substitution, from its layers.
void RankSuspects(const Analysis& analysis);
// Where no layer stands out by its error: makes suspects of those that reach the outputs most.
void RankAllLayers(const Analysis& analysis);

}  // namespace onnxcl::cli
