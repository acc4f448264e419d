#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/planner/plan.h"

// The program with which a plan's chains run. See include/chain_table.cl.
namespace onnxcl::executor {

inline constexpr int kMostChainBuffers = 16;
// Each counter has a cache line.
inline constexpr int kChainCounterWords = 16;
inline constexpr int kMostChainWords = 3072;

// The kernels that a chain program holds.
using Members = std::vector<std::shared_ptr<const ocl::ProgramSource>>;

// A launch of a member runs in a chain if it is both: one grid of one axis, and short of the
// limits.
bool IsPlain(const planner::Launch& launch);
bool IsSmall(const planner::Chaining& chaining, const planner::Launch& launch, Span<int64_t> dims);
// Flops, and bytes at what they cost beside those.
int64_t WorkOf(const planner::Launch& launch, Span<int64_t> dims);
// The same for all sizes, so that a prepared program is found again. Empty if there is no chain.
Members MembersFor(const planner::Plan& plan);

ocl::ProgramSource ChainSource(const planner::Chaining& chaining, const Members& members);

}  // namespace onnxcl::executor
