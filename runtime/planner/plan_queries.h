#pragma once

#include <string>
#include <vector>

#include "runtime/planner/plan.h"

// Questions about a finished plan. `dims` come from SymbolTable::Evaluate.
namespace onnxcl::planner {

int64_t AlignStorage(int64_t bytes);
Extents ExtentsIn(const Shape& shape, Span<int64_t> dims);

// The storages that the launch names, some perhaps twice.
std::vector<int> StoragesOf(const Launch& launch);
bool HasWork(const Launch& launch, Span<int64_t> dims);
bool IsWeight(const Storage& storage);
// The uploaded and prepared storages that the plan's launches read, each once.
std::vector<int> ResidentWeights(const Plan& plan);

// Throws kLimit if a size does not fit the kernel's 32-bit argument.
void CheckArgumentRanges(const Launch& launch, Span<int64_t> dims);
// Throws kLimit, naming the nodes that use the storage, if it is past the device's allocation
// limit.
void CheckStorageFits(const Plan& plan, int storage, int64_t bytes, int64_t limit,
                      const std::string& device);
// Throws kInvalidInput for the launch that stored its number, `fault`, in the kFault storage.
[[noreturn]] void FailWithFault(Span<Launch> launches, int64_t fault);

}  // namespace onnxcl::planner
