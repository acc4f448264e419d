#include "frontend/lower/common.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/narrow_float.h"
#include "runtime/ir/window.h"

namespace onnxcl::frontend {
namespace {

std::vector<int64_t> WindowList(const SourceNode& node, const char* name, size_t count,
                                int64_t fallback) {
  std::vector<int64_t> values = node.Ints(name);
  if (values.empty()) values.assign(count, fallback);
  ONNXCL_REQUIRE(values.size() == count, name, " must have ", count, " entries, not ",
                 values.size());
  return values;
}

}  // namespace

void RequireRank(Value x, int rank, const char* what) {
  ONNXCL_REQUIRE(x->rank() == rank, what, " must have rank ", rank, ", not shape ",
                 FormatShape(x->shape));
}

void RequireRankAtLeast(Value x, int rank, const char* what) {
  ONNXCL_REQUIRE(x->rank() >= rank, what, " must have rank ", rank, " or more, not shape ",
                 FormatShape(x->shape));
}

std::vector<int> NormalizeAxes(Span<int64_t> axes, int rank) {
  std::vector<int> sorted;
  for (const int64_t axis : axes) sorted.push_back(ir::NormalizeAxis(axis, rank));
  std::sort(sorted.begin(), sorted.end());
  ONNXCL_REQUIRE(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
                 "an axis is named twice");
  return sorted;
}

std::vector<int> AxisRange(int begin, int end) {
  std::vector<int> axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Shape SubShape(const Shape& shape, int begin, int end) {
  ONNXCL_REQUIRE(0 <= begin && begin <= end && end <= shape.size(), "shape ", FormatShape(shape),
                 " has too few axes");
  return {shape.begin() + begin, shape.begin() + end};
}

Value DropAxes(Builder& builder, Value x, const std::vector<int>& axes) {
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) {
      shape.push_back(x->shape[axis]);
    } else {
      ONNXCL_REQUIRE(x->shape[axis] == 1, "cannot squeeze axis ", axis, " of ",
                     FormatShape(x->shape));
    }
  }
  return builder.Reshape(x, std::move(shape));
}

Expr ReadScalar(Builder& builder, Value x) {
  ONNXCL_REQUIRE(x->size() == 1, "expected one element, not shape ", FormatShape(x->shape));
  return Read(builder.Reshape(x, {}));
}

Expr CheckedIndex(const Expr& index, Dim extent) {
  ONNXCL_REQUIRE(IsInteger(index.dtype()), "indices must be integers, not ", Name(index.dtype()));
  const Expr wide = index.dtype() == DType::kInt32 ? index : Cast(index, DType::kInt64);
  const Expr size = ir::Size(extent, wide.dtype());
  const Expr position = Select(wide < 0, wide + size, wide);
  return Check((position >= 0) & (position < size), Cast(position, DType::kInt32));
}

ir::Window ReadWindow(const SourceNode& node, Value x, std::vector<int64_t> size) {
  RequireRankAtLeast(x, 3, "the input");
  const size_t rank = x->rank() - 2;
  ir::Window window{.size = node.Ints("kernel_shape", std::move(size)),
                    .strides = WindowList(node, "strides", rank, 1),
                    .dilations = WindowList(node, "dilations", rank, 1)};
  ONNXCL_REQUIRE(window.size.size() == rank, "the kernel must have ", rank,
                 " spatial axes for an input of ", FormatShape(x->shape));
  const std::string mode = node.String("auto_pad", "NOTSET");
  const bool is_same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  std::vector<Dim> pads = ToShape(WindowList(node, "pads", 2 * rank, 0));
  if (mode == "VALID") pads.assign(2 * rank, 0);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t stride = window.strides[i];
    ONNXCL_REQUIRE(window.size[i] > 0 && stride > 0 && window.dilations[i] > 0,
                   "kernel sizes, strides and dilations must be positive");
    if (!is_same) continue;
    const Dim extent = x->shape[i + 2];
    const Dim reach = Dim(window.size[i] - 1) * window.dilations[i] + 1;
    const Dim total = std::max<Dim>((CeilDiv(extent, stride) - 1) * stride + reach - extent, 0);
    pads[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    pads[rank + i] = total - pads[i];
  }
  window.pads_begin.assign(pads.begin(), pads.begin() + x->rank() - 2);
  window.pads_end.assign(pads.begin() + x->rank() - 2, pads.end());
  ir::CheckWindow(window);
  return window;
}

ir::ConvOp ReadConv(const SourceNode& node, Value x, Value w) {
  RequireRankAtLeast(w, 3, "the weights");
  return {.window = ReadWindow(node, x, Pin(SubShape(w->shape, 2, w->rank()))),
          .groups = node.Int("group", 1)};
}

Value AddChannelBias(Builder& builder, Value x, Value bias) {
  if (bias == nullptr) return x;
  return builder.Map(x->dtype, x->shape, Read(x) + Read(builder.AlongAxis(bias, 1, x->rank())));
}

Value ChannelsFirst(Builder& builder, Value x) {
  RequireRankAtLeast(x, 3, "a tensor with its channels last");
  std::vector<int> order = AxisRange(0, x->rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return builder.Transpose(x, order);
}

Value WithChannelsFirst(Builder& builder, Value x, const std::function<Value(Value)>& apply) {
  Value y = apply(ChannelsFirst(builder, x));
  std::vector<int> order = AxisRange(0, y->rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return builder.Transpose(y, order);
}

Value WithVectorsAsMatrices(Builder& builder, Value a, Value b,
                            const std::function<Value(Value, Value)>& multiply) {
  Value product = multiply(a->rank() == 1 ? builder.Unsqueeze(a, 0) : a,
                           b->rank() == 1 ? builder.Unsqueeze(b, 1) : b);
  if (a->rank() == 1) product = builder.Squeeze(product, -2);
  return b->rank() == 1 ? builder.Squeeze(product, -1) : product;
}

Expr SaturateFloat(const Expr& x, DType dtype) {
  return Clamp(x, -LargestFinite(dtype), LargestFinite(dtype));
}

}  // namespace onnxcl::frontend
