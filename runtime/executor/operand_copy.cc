#include "runtime/executor/operand_copy.h"

#include "runtime/base/error.h"

namespace onnxcl::executor {

OperandCopy::OperandCopy(ocl::Queue& queue, const planner::Operand& operand, Location location,
                         Span<int64_t> dims)
    : queue_(queue),
      location_(location),
      extents_(planner::ExtentsIn(operand.shape, dims)),
      strides_(planner::ExtentsIn(operand.strides, dims)),
      stretch_(operand.dtype, {0}) {
  if (ElementCount(extents_) == 0) return;
  const int64_t offset = operand.offset.In(dims);
  int64_t lowest = offset;
  int64_t highest = offset;
  for (size_t axis = 0; axis < extents_.size(); ++axis) {
    const int64_t reach = (extents_[axis] - 1) * strides_[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  // Packed elements must keep their places within bytes.
  if (IsPacked(operand.dtype)) lowest -= lowest % (8 / Bits(operand.dtype));
  origin_ = offset - lowest;
  location_.offset += ByteSize(operand.dtype, lowest);
  stretch_ = Tensor(operand.dtype, {highest - lowest + 1});
  queue_.Read(*location_.buffer, location_.offset, stretch_.mutable_data(), stretch_.byte_size());
  queue_.Finish();
}

template <typename Visit>
void OperandCopy::ForEachElement(Visit visit) const {
  const int64_t count = ElementCount(extents_);
  Extents coordinates(extents_.size());
  int64_t position = origin_;
  for (int64_t index = 0; index < count; ++index) {
    visit(index, position);
    for (size_t axis = extents_.size(); axis-- > 0;) {
      position += strides_[axis];
      if (++coordinates[axis] < extents_[axis]) break;
      position -= strides_[axis] * extents_[axis];
      coordinates[axis] = 0;
    }
  }
}

Tensor OperandCopy::Gather() const {
  Tensor dense(stretch_.dtype(), extents_);
  ForEachElement(
      [&](int64_t index, int64_t position) { dense.SetBits(index, stretch_.GetBits(position)); });
  return dense;
}

void OperandCopy::Replace(const Tensor& values) {
  if (values.extents() != extents_ || values.on_device() || values.dtype() == DType::kString) {
    Fail(ErrorKind::kInvalidInput, "a layer's replacement must be numbers on the host, of shape ",
         FormatExtents(extents_));
  }
  ForEachElement([&](int64_t index, int64_t position) {
    if (IsFloat(values.dtype())) {
      stretch_.SetDouble(position, values.GetDouble(index));
    } else {
      stretch_.SetInt(position, values.GetInt(index));
    }
  });
  queue_.Write(*location_.buffer, location_.offset, stretch_.data(), stretch_.byte_size());
  queue_.Finish();
}

}  // namespace onnxcl::executor
