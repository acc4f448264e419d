#include "runtime/planner/plan_queries.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"

namespace onnxcl::planner {
namespace {

std::string DescribeUser(const Plan& plan, int storage) {
  for (const auto* launches : {&plan.launches, &plan.preparation}) {
    for (const Launch& launch : *launches) {
      if (std::ranges::count(StoragesOf(launch), storage) > 0) return ir::Describe(launch.origins);
    }
  }
  return "the model";
}

}  // namespace

int64_t AlignStorage(int64_t bytes) { return RoundUp(Dim(bytes), kStorageAlignment).actual(); }

std::vector<int> StoragesOf(const Launch& launch) {
  std::vector<int> storages;
  for (const Argument& argument : launch.arguments) {
    if (argument.storage >= 0) storages.push_back(argument.storage);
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

bool IsWeight(const Storage& storage) {
  return storage.kind == Storage::Kind::kUploaded || storage.kind == Storage::Kind::kPrepared;
}

std::vector<int> ResidentWeights(const Plan& plan) {
  std::vector<bool> seen(plan.storages.size());
  std::vector<int> weights;
  for (const Launch& launch : plan.launches) {
    for (const int storage : StoragesOf(launch)) {
      if (IsWeight(plan.storages[storage]) && !seen[storage]) weights.push_back(storage);
      seen[storage] = true;
    }
  }
  return weights;
}

void CheckStorageFits(const Plan& plan, int storage, int64_t bytes, int64_t limit,
                      const std::string& device) {
  if (bytes <= limit) return;
  Fail(ErrorKind::kLimit, DescribeUser(plan, storage), ": a tensor of ", bytes,
       " bytes is past the allocation limit of ", device, ", ", limit, " bytes");
}

void FailWithFault(Span<Launch> launches, int64_t fault) {
  const bool known = fault >= 1 && fault <= launches.size();
  Fail(ErrorKind::kInvalidInput, known ? ir::Describe(launches[fault - 1].origins) : "the model",
       ": index out of range");
}

Extents ExtentsIn(const Shape& shape, Span<int64_t> dims) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Dim dim : shape) extents.push_back(dim.In(dims));
  return extents;
}

}  // namespace onnxcl::planner
