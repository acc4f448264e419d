#include "runtime/planner/operand.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace onnxcl::planner {

std::vector<int> AxisRange(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<int> ChannelsLast(int rank) {
  std::vector<int> order = AxisRange(0, rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::vector<int> MemoryOrder(const Operand& operand) {
  // Broadcast and unit axes say nothing about memory, and keep their places.
  std::vector<int> moving;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (!Same(operand.shape[axis], 1) && !Same(operand.strides[axis], 0)) moving.push_back(axis);
  }
  std::vector<int> sorted = moving;
  std::stable_sort(sorted.begin(), sorted.end(), [&](int a, int b) {
    return std::abs(operand.strides[a].nominal()) > std::abs(operand.strides[b].nominal());
  });
  std::vector<int> order = AxisRange(0, operand.rank());
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

std::vector<Dim> DenseStrides(const Shape& shape, const std::vector<int>& order) {
  std::vector<Dim> strides(shape.size());
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

Shape Pick(const std::vector<Dim>& dims, const std::vector<int>& axes) {
  Shape picked;
  for (const int axis : axes) picked.push_back(dims[axis]);
  return picked;
}

bool IsRowMajor(const Operand& operand) {
  Dim stride = 1;
  for (int axis = operand.rank() - 1; axis >= 0; --axis) {
    if (!Same(operand.shape[axis], 1) && !Same(operand.strides[axis], stride)) return false;
    stride *= operand.shape[axis];
  }
  return true;
}

bool IsAlignedAlong(const Operand& operand, int axis, int64_t elements) {
  for (int i = 0; i < operand.rank(); ++i) {
    if (Same(operand.shape[i], 1)) continue;
    const Dim stride = operand.strides[i];
    if (i == axis ? !Same(stride, 1) : !stride.IsMultipleOf(elements)) return false;
  }
  return operand.offset.IsMultipleOf(elements);
}

Operand Transposed(Operand operand, const std::vector<int>& permutation) {
  operand.shape = Pick(operand.shape, permutation);
  operand.strides = Pick(operand.strides, permutation);
  return operand;
}

Operand Sliced(Operand operand, int axis, Dim start, Dim count, int64_t step) {
  operand.offset += start * operand.strides[axis];
  operand.strides[axis] *= step;
  operand.shape[axis] = count;
  return operand;
}

Operand Broadcasted(Operand operand, const Shape& shape) {
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (Same(operand.shape[axis], 1)) operand.strides[axis] = 0;
  }
  operand.strides.insert(operand.strides.begin(), shape.size() - operand.shape.size(), 0);
  operand.shape = shape;
  return operand;
}

std::optional<Operand> Reshaped(Operand operand, const Shape& shape) {
  // Runs of axes that step through memory as one, innermost first.
  struct Run {
    Dim size;
    Dim stride;
  };
  std::vector<Run> runs;
  for (int axis = operand.rank() - 1; axis >= 0; --axis) {
    if (Same(operand.shape[axis], 1)) continue;
    if (!runs.empty() && Same(operand.strides[axis], runs.back().size * runs.back().stride)) {
      runs.back().size *= operand.shape[axis];
    } else {
      runs.push_back({operand.shape[axis], operand.strides[axis]});
    }
  }
  operand.shape = shape;
  operand.strides.assign(shape.size(), 1);
  int axis = operand.rank() - 1;
  for (const Run& run : runs) {
    Dim covered = 1;
    for (; axis >= 0 && covered < run.size; --axis) {
      operand.strides[axis] = run.stride * covered;
      covered *= shape[axis];
    }
    if (covered != run.size) return std::nullopt;
  }
  return operand;
}

Operand SplitAxis(Operand operand, int axis, Dim outer) {
  operand.shape[axis] = operand.shape[axis] / outer;
  operand.strides.insert(operand.strides.begin() + axis,
                         operand.strides[axis] * operand.shape[axis]);
  operand.shape.insert(operand.shape.begin() + axis, outer);
  return operand;
}

Operand WithUnitAxis(Operand operand, int axis) {
  operand.shape.insert(operand.shape.begin() + axis, 1);
  operand.strides.insert(operand.strides.begin() + axis, 0);
  return operand;
}

}  // namespace onnxcl::planner
