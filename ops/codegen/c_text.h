#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/ir/expr.h"

// OpenCL C for types, numbers and single operations. A `width` of 1 means a scalar. A bool is an
// int: 0 or 1 as a scalar, 0 or -1 in a vector.
namespace onnxcl::ops {

// The type that arithmetic on `dtype` uses.
std::string ValueType(DType dtype, int width = 1);
// The type of half arithmetic, which needs cl_khr_fp16.
std::string HalfType(int width = 1);
// The type that a pointer to `dtype` has: narrow floats and packed integers are raw bits.
std::string StorageType(DType dtype, int width = 1);
std::string Literal(const ir::ExprNode& constant);
std::string Lane(const std::string& vector, int lane, int width);
// A vector whose lane i is lane_text(i).
std::string FromLanes(const std::string& type, int width,
                      const std::function<std::string(int)>& lane_text);
std::string Splat(DType dtype, const std::string& scalar, int width);
// `node` applied to variables of that width.
std::string Operation(const ir::ExprNode& node, const std::vector<std::string>& operands,
                      int width);
// A float32 division that may be 2 ulp off.
std::string TwoUlpQuotient(const std::string& a, const std::string& b, int width);
bool IsByte(DType dtype);

// Consecutive elements from pointer[index]. Packed types come one at a time.
std::string LoadText(DType dtype, const std::string& pointer, const std::string& index, int width,
                     bool aligned);
std::string StoreText(DType dtype, const std::string& pointer, const std::string& index,
                      const std::string& value, int width, bool aligned);
// `width` elements from an image of Kernel::Texels. Both that and `index` are multiples of 4. With
// `in_half`, they are of HalfType.
std::string TexelText(DType dtype, const std::string& image, const std::string& index, int width,
                      bool in_half);
bool HasTexels(DType dtype);
// Whether LoadText and StoreText take a width above 1.
bool HasVectorAccess(DType dtype);

}  // namespace onnxcl::ops
