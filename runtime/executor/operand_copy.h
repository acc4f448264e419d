#pragma once

#include "runtime/executor/bound_kernel.h"

namespace onnxcl::executor {

// A host copy of the stretch of device memory that a strided operand lies in.
class OperandCopy {
 public:
  // Waits for the queue.
  OperandCopy(ocl::Queue& queue, const planner::Operand& operand, Location location,
              Span<int64_t> dims);

  // The elements, dense and row-major.
  Tensor Gather() const;
  // Replaces them on the device with those of a host tensor of any numeric type, and waits.
  void Replace(const Tensor& values);

 private:
  // Calls visit(row-major index, index in `stretch_`) for each element.
  template <typename Visit>
  void ForEachElement(Visit visit) const;

  ocl::Queue& queue_;
  Location location_;
  Extents extents_;
  Extents strides_;
  // Where in `stretch_` the operand's first element is.
  int64_t origin_ = 0;
  Tensor stretch_;
};

}  // namespace onnxcl::executor
