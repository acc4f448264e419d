#include <algorithm>

#include "ops/reference/primitives.h"

namespace onnxcl::reference {

Numbers Compute(const Call& call, const ir::GroupedMatMulOp& op) {
  const Numbers a = LoadAll(call.inputs[0]);
  const Tensor& w = call.inputs[1];
  const int64_t depth = call.inputs[0].extents()[1];
  const int64_t columns = call.extents[1];
  // `line` counts the columns of all groups.
  const auto weight = [&](int64_t line, int64_t k) {
    if (op.block == 0) return w.GetDouble(line * depth + k);
    const int64_t bit = (line * depth + k) * op.bits;
    const auto code = static_cast<double>(w.GetInt(bit / 8) >> (bit % 8) & ((1 << op.bits) - 1));
    const int64_t block = line * call.inputs[3].extents()[2] + k / op.block;
    return (code - call.inputs[4].GetDouble(block)) * call.inputs[3].GetDouble(block);
  };
  Numbers result;
  for (int64_t row = 0; row < call.extents[0]; ++row) {
    const int64_t group = std::clamp<int64_t>(call.inputs[2].GetInt(row), 0, w.extents()[0] - 1);
    for (int64_t column = 0; column < columns; ++column) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += a[row * depth + k].real * weight(group * columns + column, k);
      }
      result.push_back(Real(sum));
    }
  }
  return result;
}

}  // namespace onnxcl::reference
