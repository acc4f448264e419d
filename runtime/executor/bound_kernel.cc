#include "runtime/executor/bound_kernel.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/base/error.h"

namespace onnxcl::executor {

using planner::Argument;
using planner::Launch;

constexpr size_t kUsualBuffers = 16;

ocl::Range RangeOf(const Launch& launch, Span<int64_t> dims) {
  ocl::Range range;
  for (size_t axis = 0; axis < range.global.size(); ++axis) {
    range.local[axis] = launch.local[axis];
    range.global[axis] = launch.groups[axis].In(dims) * launch.local[axis];
  }
  return range;
}

Number NumberOf(const Argument& argument, int64_t position, Span<Location> locations,
                Span<int64_t> dims) {
  const int64_t value = argument.value.In(dims);
  const auto number = [](int64_t bits, size_t size) {
    return Number{static_cast<uint64_t>(bits), size};
  };
  switch (argument.kind) {
    case Argument::Kind::kBuffer:
      return number(value + (argument.storage >= 0 ? locations[argument.storage].offset : 0),
                    sizeof(cl_ulong));
    case Argument::Kind::kLaunchNumber:
      return number(position + 1, sizeof(cl_int));
    case Argument::Kind::kLong:
      return number(value, sizeof(cl_long));
    case Argument::Kind::kDivisor:
      return {std::bit_cast<uint64_t>(planner::MakeDivisor(value)), sizeof(cl_uint2)};
    case Argument::Kind::kBits:
      return {argument.bits, static_cast<size_t>(argument.size)};
    default:
      return number(value, sizeof(cl_int));
  }
}

BoundKernel::BoundKernel(const Launch& launch, int64_t position, const ocl::Program& program)
    : launch_(&launch),
      position_(position),
      kernel_(program.NewKernel()),
      storages_(StoragesOf(launch)),
      anchors_(launch.anchors),
      identities_(launch.anchors + launch.spare_buffers + launch.spare_vectors +
                  2 * launch.arguments.size()) {
  for (const Argument& argument : launch.arguments) {
    if (!argument.value.is_constant()) varying_sizes_.push_back(argument.value);
  }
}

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
  std::vector<int64_t>& key = key_in_making_;
  key.clear();
  for (const int storage : storages_) {
    const auto [buffer, offset] = locations[storage];
    key.push_back(buffer != nullptr ? static_cast<int64_t>(buffer->id()) : 0);
    key.push_back(offset);
  }
  for (const Dim size : varying_sizes_) key.push_back(size.In(dims));
  if (key_ == key) return;
  key_.reset();
  SetEachArgument(queue, locations, dims);
  key_ = key;
}

void BoundKernel::SetEachArgument(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims) {
  size_t index = 0;
  numbers_.clear();
  if (launch_->anchors > 0) ChooseAnchors(locations);
  for (const ocl::Buffer* anchor : anchors_) SetBuffer(index++, anchor);
  for (const Argument& argument : launch_->arguments) {
    const auto [buffer, offset] = argument.storage >= 0 ? locations[argument.storage] : Location();
    if (argument.kind == Argument::Kind::kImage || argument.kind == Argument::Kind::kTexels) {
      ONNXCL_ASSERT(offset == 0);
      SetImage(index++, queue, *buffer,
               {argument.image_dtype, static_cast<size_t>(argument.value.In(dims)),
                static_cast<size_t>(argument.image_height)});
      continue;
    }
    const uint64_t mark = AnchorMark(buffer);
    if (argument.kind == Argument::Kind::kBuffer) SetBuffer(index++, mark != 0 ? nullptr : buffer);
    const auto [bits, size] = NumberOf(argument, position_, locations, dims);
    SetNumber(index, mark + bits, size);
  }
  for (int i = 0; i < launch_->spare_buffers; ++i) SetBuffer(index++, nullptr);
  if (launch_->packs_numbers) SetPackedNumbers(index);
}

void BoundKernel::ChooseAnchors(Span<Location> locations) {
  absl::InlinedVector<std::pair<const ocl::Buffer*, int>, kUsualBuffers> uses;
  for (const int storage : storages_) {
    const ocl::Buffer* buffer = locations[storage].buffer;
    const auto* known = std::ranges::find(uses, buffer, [](const auto& use) { return use.first; });
    ++(known != uses.end() ? uses[known - uses.begin()] : uses.emplace_back(buffer, 0)).second;
  }
  uses.emplace_back(nullptr, 0);
  for (const ocl::Buffer*& anchor : anchors_) {
    auto& most = *std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; });
    anchor = std::exchange(most, {nullptr, 0}).first;
  }
}

uint64_t BoundKernel::AnchorMark(const ocl::Buffer* buffer) const {
  const auto anchor = std::ranges::find(anchors_, buffer);
  if (buffer == nullptr || anchor == anchors_.end()) return 0;
  return planner::AnchorBit(static_cast<int>(anchor - anchors_.begin()));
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
  constexpr size_t kLanes = planner::kPackedNumbers;
  numbers_.resize(((numbers_.size() + kLanes - 1) / kLanes + launch_->spare_vectors) * kLanes);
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
