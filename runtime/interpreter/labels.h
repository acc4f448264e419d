#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/base/span.h"

namespace onnxcl::interpreter {

// Says how a number is expected to vary between runs: not at all, on its own, or together with
// the others of its label. That decides which numbers become symbols; guards keep results right.
// Labels follow from the model and from the present run, never from an earlier one.
using Label = int64_t;
constexpr Label kFixed = 0;
constexpr Label kUnrelated = -1;
// One that has not been used in this process.
Label NewLabel();

struct Labels {
  // Axes past the end are kFixed.
  std::vector<Label> axes;
  // Elements past the end are kUnrelated.
  std::vector<Label> elements;
};
// Null is as if empty.
using SharedLabels = std::shared_ptr<const Labels>;

Label AxisLabel(const SharedLabels& labels, size_t axis);
Label ElementLabel(const SharedLabels& labels, size_t index);

// These keep the labels of axes only.
SharedLabels WithAxisLabel(const SharedLabels& labels, size_t axis, Label label);
SharedLabels WithNewAxis(const SharedLabels& labels, size_t axis, Label label);
SharedLabels WithoutAxis(const SharedLabels& labels, size_t axis);

// Stands, in what a compiled segment says of its results, for the label that a symbol has in a run.
constexpr Label LabelOfSymbol(int symbol) { return kUnrelated - 1 - symbol; }
// Replaces those with their entries in `symbol_labels`.
SharedLabels Resolved(const SharedLabels& labels, Span<Label> symbol_labels);

}  // namespace onnxcl::interpreter
