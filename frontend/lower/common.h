#pragma once

#include <functional>
#include <vector>

#include "frontend/lower/lowering_context.h"

// Pieces that several families of lowerings share.
namespace onnxcl::frontend {

void RequireRank(Value x, int rank, const char* what);
void RequireRankAtLeast(Value x, int rank, const char* what);
// Ascending; throws on a repeated axis.
std::vector<int> NormalizeAxes(Span<int64_t> axes, int rank);
// `begin` to `end` - 1.
std::vector<int> AxisRange(int begin, int end);
Shape SubShape(const Shape& shape, int begin, int end);
Value DropAxes(Builder& builder, Value x, const std::vector<int>& axes);
// The one element of a tensor of any rank, without affecting a Map's shape.
Expr ReadScalar(Builder& builder, Value x);
// An ONNX index, which may count from the end, as an int32 position. The run fails if it lies
// outside `extent`.
Expr CheckedIndex(const Expr& index, Dim extent);

// From kernel_shape, strides, dilations, pads and auto_pad, with every list filled. `size` stands
// in for a missing kernel_shape.
ir::Window ReadWindow(const SourceNode& node, Value x, std::vector<int64_t> size = {});
// That window and `group`, for a convolution that is not transposed.
ir::ConvOp ReadConv(const SourceNode& node, Value x, Value w);
// Adds a vector along axis 1; a null bias adds nothing.
Value AddChannelBias(Builder& builder, Value x, Value bias);
// Calls `apply` with the last axis of `x` moved to axis 1, and moves that of the result back.
Value WithChannelsFirst(Builder& builder, Value x, const std::function<Value(Value)>& apply);
Value ChannelsFirst(Builder& builder, Value x);
// Calls `multiply` with vectors made into matrices, and drops those axes again, as NumPy does.
Value WithVectorsAsMatrices(Builder& builder, Value a, Value b,
                            const std::function<Value(Value, Value)>& multiply);
// Limits a float to the finite range of the narrow float `dtype`, as `saturate` asks.
Expr SaturateFloat(const Expr& x, DType dtype);

}  // namespace onnxcl::frontend
