#pragma once

#include <cstdint>
#include <vector>

#include "runtime/executor/bound_kernel.h"
#include "runtime/executor/chain_program.h"

namespace onnxcl::executor {

// Consecutive launches of a plan that run as one.
struct Chain {
  // Positions in Plan::launches.
  size_t first = 0;
  size_t end = 0;
  // Its records in the table.
  uint32_t first_word = 0;
  uint32_t words = 0;
  uint32_t tickets = 0;
  // For each of the kernel's buffer arguments, a storage that lies in it.
  std::vector<int> storages;
};

// See include/chain_table.cl. It stays right when inputs and outputs move to other buffers.
struct ChainTable {
  std::vector<Chain> chains;
  std::vector<int64_t> words;
};

// Whether a run's caller decides where it is.
bool IsBoundary(const planner::Storage& storage);

ChainTable MakeChainTable(const planner::Plan& plan, const Members& members,
                          Span<Location> locations, Span<int64_t> dims);

}  // namespace onnxcl::executor
