#include <cstring>

#include "ops/reference/primitives.h"
#include "runtime/base/error.h"

namespace onnxcl::reference {
namespace {

// Keeps the bits where the types agree; floats of different widths are converted.
void CopyElement(const Tensor& from, int64_t source, Tensor& to, int64_t target) {
  if (from.dtype() != to.dtype()) {
    to.SetDouble(target, from.GetDouble(source));
  } else if (to.dtype() == DType::kFloat32) {
    std::memcpy(to.mutable_data() + target * sizeof(float), from.data() + source * sizeof(float),
                sizeof(float));
  } else if (to.dtype() == DType::kString) {
    to.mutable_string(target) = from.string(source);
  } else {
    to.SetBits(target, from.GetBits(source));
  }
}

Tensor CopyStrided(const Call& call, Span<int64_t> strides, int64_t start = 0) {
  Tensor result(call.node.dtype, call.extents);
  int64_t target = 0;
  for (const int64_t source : Positions(call.extents, strides, start)) {
    CopyElement(call.inputs[0], source, result, target++);
  }
  return result;
}

}  // namespace

Extents RowMajorStrides(Span<int64_t> extents) {
  Extents strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  }
  return strides;
}

Extents BroadcastStrides(Span<int64_t> extents, size_t rank) {
  ONNXCL_ASSERT(extents.size() <= rank);
  Extents strides = RowMajorStrides(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - extents.size(), 0);
  return strides;
}

std::vector<int64_t> Positions(Span<int64_t> extents, Span<int64_t> strides, int64_t start) {
  std::vector<int64_t> positions = {start};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    std::vector<int64_t> longer;
    longer.reserve(positions.size() * extents[axis]);
    for (const int64_t position : positions) {
      for (int64_t i = 0; i < extents[axis]; ++i) longer.push_back(position + i * strides[axis]);
    }
    positions = std::move(longer);
  }
  return positions;
}

Tensor Broadcast(const Call& call) {
  return CopyStrided(call, BroadcastStrides(call.inputs[0].extents(), call.extents.size()));
}

Tensor Transpose(const Call& call, const ir::TransposeOp& op) {
  const Extents dense = RowMajorStrides(call.inputs[0].extents());
  Extents strides;
  for (const int axis : op.permutation) strides.push_back(dense[axis]);
  return CopyStrided(call, strides);
}

Tensor Slice(const Call& call, const ir::SliceOp& op) {
  Extents strides = RowMajorStrides(call.inputs[0].extents());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    start += op.starts[axis].In(call.dims) * strides[axis];
    // A step that is never taken may be too large to multiply.
    strides[axis] *= call.extents[axis] > 1 ? op.steps[axis] : 0;
  }
  return CopyStrided(call, strides, start);
}

Tensor Concat(const Call& call, const ir::ConcatOp& op) {
  Tensor result(call.node.dtype, call.extents);
  const Extents strides = RowMajorStrides(call.extents);
  int64_t start = 0;
  for (const Tensor& part : call.inputs) {
    int64_t source = 0;
    for (const int64_t target : Positions(part.extents(), strides, start)) {
      CopyElement(part, source++, result, target);
    }
    start += part.extents()[op.axis] * strides[op.axis];
  }
  return result;
}

Tensor Append(const Call& call, const ir::AppendOp& op) {
  const Extents domain = call.Resolve(call.node.domain);
  Tensor added(call.node.dtype, domain);
  Store(EvaluateFormula(call, call.node.prologue, domain), call.node.prologue->dtype, added);
  const int64_t extent = call.extents[op.axis];
  const int64_t count = domain[op.axis];
  const int64_t past_extent = op.has_past ? call.inputs[0].extents()[op.axis] : 0;
  const int64_t size = RowMajorStrides(call.extents)[op.axis];
  Tensor result(call.node.dtype, call.extents);
  const int64_t runs = result.size() / (extent * size);
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t start = op.has_starts
                              ? call.inputs[op.operand_count() - 1].GetInt(run * domain[0] / runs)
                              : op.start.In(call.dims);
    if (start > past_extent) {
      Fail(ErrorKind::kInvalidInput, ir::Describe(call.node.origins), ": index out of range");
    }
    for (int64_t i = 0; i < (op.keeps_rest ? extent : start) * size; ++i) {
      CopyElement(call.inputs[0], run * past_extent * size + i, result, run * extent * size + i);
    }
    for (int64_t i = 0; i < count * size; ++i) {
      CopyElement(added, run * count * size + i, result,
                  run * extent * size + (start * size + i) % (extent * size));
    }
  }
  return result;
}

Numbers Compute(const Call& call, const ir::ScatterOp& op) {
  Numbers data = LoadAll(call.inputs[0]);
  const Numbers updates = LoadAll(call.inputs[2]);
  for (int64_t i = 0; i < std::ssize(updates); ++i) {
    const int64_t position = call.inputs[1].GetInt(i);
    if (position < 0 || position >= std::ssize(data)) continue;
    data[position] = Combine(op.combine, data[position], updates[i], call.node.dtype);
  }
  return data;
}

}  // namespace onnxcl::reference
