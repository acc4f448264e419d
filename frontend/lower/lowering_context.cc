#include "frontend/lower/lowering_context.h"

namespace onnxcl::frontend {

Slot LoweringContext::InputSlot(int index) const {
  ONNXCL_REQUIRE(has_input(index), "input ", index, " is missing");
  return node.inputs[index];
}

std::vector<Value> LoweringContext::inputs() {
  ONNXCL_REQUIRE(input_count() > 0, "needs at least one input");
  std::vector<Value> values(input_count());
  for (int i = 0; i < input_count(); ++i) values[i] = input(i);
  return values;
}

Dim LoweringContext::ScalarDim(int index) {
  ONNXCL_REQUIRE(input(index)->size() == 1, "input ", index, " must have one element, not shape ",
                 FormatShape(input(index)->shape));
  return Dims(index)[0];
}

std::optional<std::vector<int64_t>> LoweringContext::IntsFromInputOrAttribute(
    int index, std::string_view name) {
  if (has_input(index)) return PinnedInts(index);
  if (node.Has(name)) return node.Ints(name);
  return std::nullopt;
}

}  // namespace onnxcl::frontend
