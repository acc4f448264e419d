#include "runtime/interpreter/host_tensors.h"

#include <cstring>

#include "runtime/base/error.h"
#include "runtime/ir/builder.h"

namespace onnxcl::interpreter {
namespace {

void CopyElements(const Tensor& from, int64_t from_start, Tensor& to, int64_t to_start,
                  int64_t count) {
  const int width = Bits(from.dtype()) / 8;
  if (width > 0) {
    std::memcpy(to.mutable_data() + to_start * width, from.data() + from_start * width,
                count * width);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    if (from.dtype() == DType::kString) {
      to.mutable_string(to_start + i) = from.string(from_start + i);
    } else {
      to.SetBits(to_start + i, from.GetBits(from_start + i));
    }
  }
}

}  // namespace

Tensor CopyOf(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.extents());
  if (copy.size() > 0) CopyElements(tensor, 0, copy, 0, copy.size());
  return copy;
}

Tensor Take(const Tensor& tensor, int axis, int64_t index) {
  Extents extents = tensor.extents();
  extents.erase(extents.begin() + axis);
  Tensor slice(tensor.dtype(), extents);
  const int64_t run = ElementCount(Span<int64_t>(extents).subspan(axis));
  for (int64_t start = 0; start < slice.size(); start += run) {
    CopyElements(tensor, start * tensor.extents()[axis] + index * run, slice, start, run);
  }
  return slice;
}

Tensor Stack(Span<Tensor> items, int64_t axis) {
  const Tensor& first = items.front();
  axis = ir::NormalizeAxis(axis, first.rank() + 1);
  const auto count = static_cast<int64_t>(items.size());
  Extents extents = first.extents();
  const int64_t run = ElementCount(Span<int64_t>(extents).subspan(axis));
  extents.insert(extents.begin() + axis, count);
  Tensor stacked(first.dtype(), extents);
  for (int64_t i = 0; i < count; ++i) {
    ONNXCL_REQUIRE(items[i].dtype() == first.dtype() && items[i].extents() == first.extents(),
                   "a scan output changes from ", FormatExtents(first.extents()), " to ",
                   FormatExtents(items[i].extents()), ", or in type, between iterations");
    for (int64_t start = 0; start < first.size(); start += run) {
      CopyElements(items[i], start, stacked, start * count + i * run, run);
    }
  }
  return stacked;
}

}  // namespace onnxcl::interpreter
