#include "runtime/executor/kernel.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"

namespace onnxcl::executor {

using planner::Argument;
using planner::Launch;

int64_t AlignStorage(int64_t bytes) {
  return RoundUp(Dim(bytes), planner::kStorageAlignment).hint();
}

std::vector<int> StoragesOf(const Launch& launch) {
  std::vector<int> storages;
  for (const Argument& argument : launch.arguments) {
    if (argument.kind == Argument::Kind::kBuffer || argument.kind == Argument::Kind::kImage) {
      storages.push_back(argument.storage);
    }
  }
  return storages;
}

bool HasWork(const Launch& launch, Span<int64_t> dims) {
  return std::ranges::all_of(launch.groups, [&](Dim groups) { return groups.In(dims) > 0; });
}

void CheckArgumentRanges(const Launch& launch, Span<int64_t> dims) {
  if (!HasWork(launch, dims)) return;
  for (const Argument& argument : launch.arguments) {
    if (argument.kind != Argument::Kind::kInt && argument.kind != Argument::Kind::kDivisor) {
      continue;
    }
    const int64_t value = argument.value.In(dims);
    if (!std::in_range<int32_t>(value)) {
      Fail(ErrorKind::kLimit, ir::Describe(launch.origins), ": a size of ", value,
           " is past the 2^31 that kernel ", launch.variant, " can index");
    }
  }
}

Kernel::Kernel(const Launch& launch, const ocl::Program& program)
    : launch_(&launch), kernel_(program.NewKernel()), identities_(2 * launch.arguments.size()) {}

ocl::Owned<cl_event> Kernel::Enqueue(ocl::Queue& queue, Span<Location> locations,
                                     Span<int64_t> dims) {
  ocl::WorkSize global;
  ocl::WorkSize local;
  for (size_t axis = 0; axis < global.size(); ++axis) {
    local[axis] = launch_->local[axis];
    global[axis] = launch_->groups[axis].In(dims) * launch_->local[axis];
  }
  try {
    SetArguments(queue, locations, dims);
    return queue.Launch(kernel_.get(), global, local);
  } catch (const Error& error) {
    throw error.WithContext(
        absl::StrCat(ir::Describe(launch_->origins), ", kernel ", launch_->variant));
  }
}

void Kernel::SetArguments(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims) {
  size_t index = 0;
  for (const Argument& argument : launch_->arguments) {
    const int64_t value = argument.value.In(dims);
    switch (argument.kind) {
      case Argument::Kind::kBuffer:
        SetBuffer(index++, *locations[argument.storage].buffer);
        SetScalar(index++, locations[argument.storage].offset + value, sizeof(cl_ulong));
        break;
      case Argument::Kind::kImage:
        SetImage(index++, queue, *locations[argument.storage].buffer,
                 {argument.image_dtype, static_cast<size_t>(value),
                  static_cast<size_t>(argument.image_height)});
        break;
      case Argument::Kind::kInt:
        SetScalar(index++, value, sizeof(cl_int));
        break;
      case Argument::Kind::kLong:
        SetScalar(index++, value, sizeof(cl_long));
        break;
      case Argument::Kind::kDivisor:
        SetDivisor(index++, value);
        break;
      case Argument::Kind::kBits:
        SetScalar(index++, argument.bits, argument.size);
        break;
    }
  }
}

void Kernel::SetBuffer(size_t index, const ocl::Buffer& buffer) {
  cl_mem memory = buffer.handle();
  if (identities_[index] != buffer.id()) Set(index, buffer.id(), sizeof(cl_mem), &memory);
}

void Kernel::SetImage(size_t index, ocl::Queue& queue, const ocl::Buffer& buffer,
                      const ocl::ImageShape& shape) {
  if (identities_[index] == buffer.id()) return;
  cl_mem image = queue.ImageOf(buffer, shape);
  Set(index, buffer.id(), sizeof(cl_mem), &image);
}

void Kernel::SetDivisor(size_t index, int64_t divisor) {
  if (identities_[index] == static_cast<uint64_t>(divisor)) return;
  Set(index, divisor, sizeof(cl_uint2), planner::MakeDivisor(divisor).data());
}

// The host is little-endian, so a narrower value is the first bytes of `bits`.
void Kernel::SetScalar(size_t index, uint64_t bits, size_t size) {
  if (identities_[index] != bits) Set(index, bits, size, &bits);
}

void Kernel::Set(size_t index, uint64_t identity, size_t size, const void* data) {
  identities_[index].reset();
  ocl::Check(ocl::Driver().SetKernelArg(kernel_.get(), index, size, data), "clSetKernelArg");
  identities_[index] = identity;
}

}  // namespace onnxcl::executor
