#pragma once

#include <list>
#include <vector>

#include "runtime/cl/device_info.h"
#include "runtime/planner/arena.h"
#include "runtime/planner/cache_updates.h"
#include "runtime/planner/plan.h"

namespace onnxcl::executor {

// A plan's memory for one set of sizes.
struct Binding {
  // Those that it was made for.
  std::vector<int64_t> dims;
  // Its placements follow Binder::temporaries.
  planner::ArenaLayout arena;
  int64_t input_output_bytes = 0;
  // By storage: how much to allocate for it, which for a token leaves room for those that follow.
  std::vector<int64_t> reserved_bytes;
};

// Makes a plan's bindings and remembers the latest.
class Binder {
 public:
  // `plan` and `device` must outlive this.
  Binder(const planner::Plan& plan, const ocl::DeviceInfo& device, bool reuse_memory);

  // Valid until the next call. Throws kLimit for sizes that the device or a kernel cannot take.
  const Binding& Bind(Span<int64_t> dims);
  // The storages in the arena.
  const std::vector<int>& temporaries() const { return temporaries_; }

 private:
  Binding NewBinding(Span<int64_t> dims);
  // Whether the binding of an earlier token has room for these sizes too.
  bool ServesToken(const Binding& earlier, Span<int64_t> dims) const;
  // How many times longer the text can get before its cache needs more memory. 1 for a prompt.
  double Headroom(Span<int64_t> dims) const;

  const planner::Plan& plan_;
  const ocl::DeviceInfo& device_;
  bool reuse_memory_;
  std::vector<int> temporaries_;
  std::vector<planner::Block> blocks_;
  // Set if the plan appends one entry to its caches.
  const planner::CacheUpdate* token_cache_ = nullptr;
  std::vector<int> varying_storages_;
  // The int arguments that could pass 2^31, each once.
  std::vector<Dim> open_arguments_;
  std::list<Binding> recent_;  // The latest first.
};

}  // namespace onnxcl::executor
