#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/cl/program_cache.h"
#include "runtime/executor/chain_table.h"
#include "runtime/executor/stream.h"

namespace onnxcl::executor {

// One context's chains for one plan. Their program takes long to build, so that starts only once
// the plan has run often, on a thread of its own.
class Chains {
 public:
  // Enqueues the plan's launches from the first position to before the second, one by one.
  using Launcher = std::function<void(size_t, size_t)>;

  // Both must outlive this.
  Chains(Stream& stream, const planner::Plan& plan) : stream_(stream), plan_(plan) {}

  // Counts a run, and says whether it may use chains: their program is built, and the run before
  // had the same sizes. With `waits` the program is built now, and any sizes will do.
  bool Arrive(Span<int64_t> dims, bool waits);
  bool are_checked() const { return state_ == State::kChecked; }
  // Runs the whole plan by `launch`, and waits. On the way it tries each chain on the same memory,
  // and gives chains up unless each leaves the same bits. False if it ran nothing, because the
  // verdict is known or these sizes have no chain.
  bool Check(Span<Location> locations, Span<int64_t> dims, const Launcher& launch);

  // Valid until the next call.
  Span<Chain> For(Span<Location> locations, Span<int64_t> dims);
  void Enqueue(const Chain& chain, Span<Location> locations);

 private:
  enum class State { kCounting, kBuilding, kBuilt, kChecked, kNone };

  void StartBuilding();
  void TakeProgram();
  bool GivesSameBits(const Chain& chain, Span<Location> locations, Span<int64_t> dims,
                     const Launcher& launch);
  void GiveUp(const std::string& cause);

  Stream& stream_;
  const planner::Plan& plan_;
  State state_ = State::kCounting;
  int runs_ = 0;
  std::vector<int64_t> last_dims_;
  Members members_;
  std::shared_future<ocl::ProgramCache::Built> built_;
  ocl::Owned<cl_kernel> kernel_;

  // All that the table depends on, and its values when it was made.
  std::optional<std::vector<int64_t>> key_;
  std::vector<int64_t> key_in_making_;
  ChainTable table_;
  std::shared_ptr<ocl::Buffer> table_buffer_;
};

}  // namespace onnxcl::executor
