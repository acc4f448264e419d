#include "runtime/executor/bound_kernel.h"

#include <bit>

#include "runtime/base/error.h"

namespace onnxcl::executor {

using planner::Argument;
using planner::Launch;

ocl::Range RangeOf(const Launch& launch, Span<int64_t> dims) {
  ocl::Range range;
  for (size_t axis = 0; axis < range.global.size(); ++axis) {
    range.local[axis] = launch.local[axis];
    range.global[axis] = launch.groups[axis].In(dims) * launch.local[axis];
  }
  return range;
}

BoundKernel::BoundKernel(const Launch& launch, int64_t position, const ocl::Program& program)
    : launch_(&launch),
      position_(position),
      kernel_(program.NewKernel()),
      identities_(2 * launch.arguments.size()) {}

ocl::Owned<cl_event> BoundKernel::Enqueue(ocl::Queue& queue, Span<Location> locations,
                                          Span<int64_t> dims) {
  ocl::Owned<cl_event> last;
  for (int64_t left = launch_->repeats.In(dims); left > 0; --left) {
    last = Enqueue(queue, locations, dims, RangeOf(*launch_, dims));
  }
  return last;
}

ocl::Owned<cl_event> BoundKernel::Enqueue(ocl::Queue& queue, Span<Location> locations,
                                          Span<int64_t> dims, const ocl::Range& range) {
  try {
    SetArguments(queue, locations, dims);
    return queue.Launch(kernel_.get(), range);
  } catch (const Error& error) {
    throw error.WithContext(
        absl::StrCat(ir::Describe(launch_->origins), ", kernel ", launch_->variant));
  }
}

void BoundKernel::SetArguments(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims) {
  size_t index = 0;
  numbers_.clear();
  for (const Argument& argument : launch_->arguments) {
    const int64_t value = argument.value.In(dims);
    switch (argument.kind) {
      case Argument::Kind::kBuffer: {
        const Location location = argument.storage >= 0 ? locations[argument.storage] : Location();
        if (!argument.shares_buffer) SetBuffer(index++, location.buffer);
        SetNumber(index, location.offset + value, sizeof(cl_ulong));
        break;
      }
      case Argument::Kind::kImage:
        SetImage(index++, queue, *locations[argument.storage].buffer,
                 {argument.image_dtype, static_cast<size_t>(value),
                  static_cast<size_t>(argument.image_height)});
        break;
      case Argument::Kind::kTexels: {
        const auto [buffer, offset] = locations[argument.storage];
        ONNXCL_ASSERT(offset == 0);
        SetImage(index++, queue, *buffer, {argument.image_dtype, 0, 0});
        break;
      }
      case Argument::Kind::kInt:
        SetNumber(index, value, sizeof(cl_int));
        break;
      case Argument::Kind::kLaunchNumber:
        SetNumber(index, position_ + 1, sizeof(cl_int));
        break;
      case Argument::Kind::kLong:
        SetNumber(index, value, sizeof(cl_long));
        break;
      case Argument::Kind::kDivisor:
        SetNumber(index, std::bit_cast<uint64_t>(planner::MakeDivisor(value)), sizeof(cl_uint2));
        break;
      case Argument::Kind::kBits:
        SetNumber(index, argument.bits, argument.size);
        break;
    }
  }
  if (launch_->packs_numbers) SetPackedNumbers(index);
}

void BoundKernel::SetBuffer(size_t index, const ocl::Buffer* buffer) {
  cl_mem memory = buffer != nullptr ? buffer->handle() : nullptr;
  const uint64_t id = buffer != nullptr ? buffer->id() : 0;
  if (identities_[index] != id) Set(index, id, sizeof(cl_mem), &memory);
}

void BoundKernel::SetImage(size_t index, ocl::Queue& queue, const ocl::Buffer& buffer,
                           const ocl::ImageShape& shape) {
  if (identities_[index] == buffer.id()) return;
  cl_mem image = queue.ImageOf(buffer, shape);
  Set(index, buffer.id(), sizeof(cl_mem), &image);
}

// The host is little-endian, so a narrower value is the first bytes of `bits`.
void BoundKernel::SetNumber(size_t& index, uint64_t bits, size_t size) {
  if (launch_->packs_numbers) return numbers_.push_back(bits);
  if (identities_[index] != bits) Set(index, bits, size, &bits);
  ++index;
}

void BoundKernel::SetPackedNumbers(size_t index) {
  constexpr size_t kLanes = 16;
  numbers_.resize((numbers_.size() + kLanes - 1) / kLanes * kLanes);
  if (numbers_ == numbers_set_) return;
  numbers_set_.clear();
  for (size_t first = 0; first < numbers_.size(); first += kLanes) {
    Set(index++, 0, sizeof(cl_ulong16), &numbers_[first]);
  }
  numbers_set_ = numbers_;
}

void BoundKernel::Set(size_t index, uint64_t identity, size_t size, const void* data) {
  identities_[index].reset();
  ocl::Check(ocl::Driver().SetKernelArg(kernel_.get(), index, size, data), "clSetKernelArg");
  identities_[index] = identity;
}

}  // namespace onnxcl::executor
