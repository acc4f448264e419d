#include "runtime/interpreter/labels.h"

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace onnxcl::interpreter {
namespace {

std::shared_ptr<Labels> CopyOfAxes(const SharedLabels& labels, size_t least_rank) {
  auto copy = std::make_shared<Labels>();
  if (labels != nullptr) copy->axes = labels->axes;
  copy->axes.resize(std::max(copy->axes.size(), least_rank), kFixed);
  return copy;
}

}  // namespace

Label NewLabel() {
  static std::atomic<Label> last = kFixed;
  return ++last;
}

Label AxisLabel(const SharedLabels& labels, size_t axis) {
  return labels != nullptr && axis < labels->axes.size() ? labels->axes[axis] : kFixed;
}

Label ElementLabel(const SharedLabels& labels, size_t index) {
  return labels != nullptr && index < labels->elements.size() ? labels->elements[index]
                                                              : kUnrelated;
}

SharedLabels WithAxisLabel(const SharedLabels& labels, size_t axis, Label label) {
  std::shared_ptr<Labels> copy = CopyOfAxes(labels, axis + 1);
  copy->axes[axis] = label;
  return copy;
}

SharedLabels WithNewAxis(const SharedLabels& labels, size_t axis, Label label) {
  std::shared_ptr<Labels> copy = CopyOfAxes(labels, axis);
  copy->axes.insert(copy->axes.begin() + static_cast<ptrdiff_t>(axis), label);
  return copy;
}

SharedLabels WithoutAxis(const SharedLabels& labels, size_t axis) {
  std::shared_ptr<Labels> copy = CopyOfAxes(labels, axis + 1);
  copy->axes.erase(copy->axes.begin() + static_cast<ptrdiff_t>(axis));
  return copy;
}

SharedLabels Resolved(const SharedLabels& labels, Span<Label> symbol_labels) {
  if (labels == nullptr || symbol_labels.empty()) return labels;
  auto copy = std::make_shared<Labels>(*labels);
  for (std::vector<Label>* list : {&copy->axes, &copy->elements}) {
    for (Label& label : *list) {
      if (label < kUnrelated) label = symbol_labels[LabelOfSymbol(0) - label];
    }
  }
  return copy;
}

}  // namespace onnxcl::interpreter
