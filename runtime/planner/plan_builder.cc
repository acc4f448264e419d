#include "runtime/planner/plan_builder.h"

#include "runtime/base/digest.h"
#include "runtime/base/error.h"
#include "runtime/planner/hoist.h"
#include "runtime/planner/operand.h"

namespace onnxcl::planner {
namespace {

// Kernels index with 32 bits, and tiles reach a little past the end.
constexpr int64_t kMostElements = (int64_t{1} << 31) - (1 << 20);

// Only small constants, and those that compiling made, have no id.
std::string ContentKey(const Tensor& tensor) {
  if (tensor.weight_id() != 0) {
    return absl::StrCat("weight ", tensor.weight_id(), "+", tensor.byte_size());
  }
  return Digest(
      {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())});
}

// OpenCL does not define a write to a buffer, even elsewhere, while an image of it is read.
void CheckImages(const Launch& launch) {
  for (const Argument& image : launch.arguments) {
    if (image.kind != Argument::Kind::kTexels) continue;
    for (const Argument& other : launch.arguments) {
      ONNXCL_ASSERT(!other.written || other.storage != image.storage);
    }
  }
}

}  // namespace

PlanBuilder::PlanBuilder(const ir::Graph& graph) {
  plan_.symbols = graph.symbols();
  for (ir::Value input : graph.inputs) plan_.inputs.push_back({input->dtype, input->shape});
  for (ir::Value output : graph.outputs) plan_.outputs.push_back({output->dtype, output->shape});
}

Operand PlanBuilder::Allocate(Storage storage, DType dtype, const Shape& shape,
                              const std::vector<int>& order) {
  const Dim elements = Product(shape);
  if (elements > kMostElements) {
    Fail(ErrorKind::kLimit, "a tensor of shape ", FormatShape(shape),
         " has too many elements: kernels address about 2^31");
  }
  storage.bytes = CeilDiv(elements * Bits(dtype), 8);
  plan_.storages.push_back(std::move(storage));
  return {.storage = static_cast<int>(plan_.storages.size()) - 1,
          .dtype = dtype,
          .shape = shape,
          .strides = DenseStrides(shape, order)};
}

Operand PlanBuilder::Temporary(DType dtype, const Shape& shape, bool is_constant) {
  return Temporary(dtype, shape, AxisRange(0, static_cast<int>(shape.size())), is_constant);
}

Operand PlanBuilder::Temporary(DType dtype, const Shape& shape, const std::vector<int>& order,
                               bool is_constant) {
  Operand operand = Allocate({}, dtype, shape, order);
  operand.is_constant = is_constant;
  return operand;
}

Operand PlanBuilder::Boundary(Storage::Kind kind, int index, const ir::Node& node) {
  return Allocate({.kind = kind, .index = index}, node.dtype, node.shape,
                  AxisRange(0, node.rank()));
}

Operand PlanBuilder::Uploaded(const Tensor& tensor) {
  Operand operand =
      Allocate({.kind = Storage::Kind::kUploaded, .tensor = tensor, .key = ContentKey(tensor)},
               tensor.dtype(), ToShape(tensor.extents()), AxisRange(0, tensor.rank()));
  operand.is_constant = true;
  return operand;
}

Operand PlanBuilder::Shared(Storage::Kind kind, int64_t words, Operand& cached) {
  if (cached.storage < 0) cached = Allocate({.kind = kind}, DType::kInt32, {words}, {0});
  return cached;
}

void PlanBuilder::Add(Launch launch) {
  CheckImages(launch);
  launch.origins = origins_;
  launch.node = node_;
  launch.number = launch_count();
  plan_.launches.push_back(std::move(launch));
}

void PlanBuilder::AddWatchpoint(const std::string& name, const Operand& operand) {
  plan_.watchpoints.push_back({launch_count() - 1, name, operand});
}

std::shared_ptr<const Plan> PlanBuilder::Finish() && {
  HoistConstantLaunches(plan_);
  return std::make_shared<const Plan>(std::move(plan_));
}

}  // namespace onnxcl::planner
