#include "runtime/executor/binding.h"

#include <algorithm>

#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {
namespace {

using planner::Block;
using planner::Storage;

constexpr size_t kMostBindings = 128;

// Every block is in use from start to end; the lower bound stays that of the true lifetimes.
planner::ArenaLayout PlanWithoutReuse(std::vector<Block> blocks, int64_t limit) {
  const int64_t lower_bound = planner::PlanArena(blocks, limit).lower_bound_bytes;
  for (Block& block : blocks) block = {.bytes = block.bytes};
  planner::ArenaLayout layout = planner::PlanArena(blocks, limit);
  layout.lower_bound_bytes = lower_bound;
  return layout;
}

}  // namespace

Binder::Binder(const planner::Plan& plan, const ocl::DeviceInfo& device, bool reuse_memory)
    : plan_(plan), device_(device), reuse_memory_(reuse_memory) {
  if (std::ranges::any_of(plan.launches, planner::HasSubBuffers)) {
    alignment_ = std::max(alignment_, device.sub_buffer_alignment);
  }
  std::vector<int> block_of(plan.storages.size(), -1);
  const auto use = [&](int storage, int step) {
    if (plan.storages[storage].kind != Storage::Kind::kTemporary) return;
    if (block_of[storage] < 0) {
      block_of[storage] = static_cast<int>(blocks_.size());
      blocks_.push_back({.first = step, .last = step});
      temporaries_.push_back(storage);
    }
    Block& block = blocks_[block_of[storage]];
    block.last = std::max(block.last, step);
  };
  for (int step = 0; step < plan.launches.size(); ++step) {
    for (const int storage : StoragesOf(plan.launches[step])) use(storage, step);
  }
  for (const planner::Watchpoint& watchpoint : plan.watchpoints)
    use(watchpoint.operand.storage, watchpoint.after_launch);
}

const Binding& Binder::Bind(Span<int64_t> dims) {
  const auto found = std::ranges::find_if(
      recent_, [&](const Binding& binding) { return Span<int64_t>(binding.dims) == dims; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.push_front(NewBinding(dims));
    if (recent_.size() > kMostBindings) recent_.pop_back();
  }
  return recent_.front();
}

Binding Binder::NewBinding(Span<int64_t> dims) {
  Binding binding;
  binding.dims.assign(dims.begin(), dims.end());
  for (int i = 0; i < plan_.storages.size(); ++i) {
    const Storage& storage = plan_.storages[i];
    const int64_t bytes = planner::AlignStorage(storage.bytes.In(dims));
    CheckStorageFits(plan_, i, bytes, device_.max_allocation_bytes, device_.name);
    if (storage.kind == Storage::Kind::kInput || storage.kind == Storage::Kind::kOutput) {
      binding.input_output_bytes += bytes;
    }
  }
  for (const planner::Launch& launch : plan_.launches) CheckArgumentRanges(launch, dims);

  for (size_t i = 0; i < blocks_.size(); ++i) {
    blocks_[i].bytes =
        RoundUp(Dim(plan_.storages[temporaries_[i]].bytes.In(dims)), alignment_).actual();
  }
  const int64_t limit = device_.max_allocation_bytes;
  binding.arena =
      reuse_memory_ ? planner::PlanArena(blocks_, limit) : PlanWithoutReuse(blocks_, limit);
  return binding;
}

}  // namespace onnxcl::executor
