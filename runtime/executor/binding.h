#pragma once

#include <list>
#include <vector>

#include "runtime/cl/device_info.h"
#include "runtime/planner/arena.h"
#include "runtime/planner/plan.h"

namespace onnxcl::executor {

// A plan's memory for one set of sizes.
struct Binding {
  std::vector<int64_t> dims;
  // Its placements follow Binder::temporaries.
  planner::ArenaLayout arena;
  int64_t input_output_bytes = 0;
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

  const planner::Plan& plan_;
  const ocl::DeviceInfo& device_;
  bool reuse_memory_;
  int64_t alignment_ = planner::kStorageAlignment;
  std::vector<int> temporaries_;
  std::vector<planner::Block> blocks_;
  std::list<Binding> recent_;  // The latest first.
};

}  // namespace onnxcl::executor
