#pragma once

#include <optional>
#include <vector>

#include "runtime/planner/plan.h"

// Views of operands. None of these touches memory.
namespace onnxcl::planner {

// 0, 1, ..., count - 1, each plus `first`.
std::vector<int> AxisRange(int first, int count);
// The batch axis, the spatial axes, then the channels.
std::vector<int> ChannelsLast(int rank);
// Outermost first, by the strides' nominal values.
std::vector<int> MemoryOrder(const Operand& operand);
// Strides that pack `shape` with its axes in `order`, outermost first.
std::vector<Dim> DenseStrides(const Shape& shape, const std::vector<int>& order);
Shape Pick(const std::vector<Dim>& dims, const std::vector<int>& axes);

bool IsRowMajor(const Operand& operand);
// Whether `axis` is contiguous and every run along it starts at a multiple of `elements`.
bool IsAlignedAlong(const Operand& operand, int axis, int64_t elements);

Operand Transposed(Operand operand, const std::vector<int>& permutation);
Operand Sliced(Operand operand, int axis, Dim start, Dim count, int64_t step = 1);
Operand Broadcasted(Operand operand, const Shape& shape);
// Empty if strides cannot express it.
std::optional<Operand> Reshaped(Operand operand, const Shape& shape);
// Turns `axis` into two, the outer of extent `outer`, which divides it.
Operand SplitAxis(Operand operand, int axis, Dim outer);
Operand WithUnitAxis(Operand operand, int axis);

}  // namespace onnxcl::planner
