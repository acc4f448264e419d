#include "runtime/executor/binding.h"

#include <algorithm>
#include <utility>

#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {
namespace {

using planner::Block;
using planner::Storage;

constexpr size_t kMostBindings = 128;

// Every block is in use from start to end; the lower bound stays that of the true lifetimes.
planner::ArenaLayout PlanWithoutReuse(std::vector<Block> blocks, int64_t limit) {
  const int64_t lower_bound = planner::PlanArena(blocks, limit).lower_bound_bytes;
  for (Block& block : blocks) block = {.bytes = block.bytes, .is_image = block.is_image};
  planner::ArenaLayout layout = planner::PlanArena(blocks, limit);
  layout.lower_bound_bytes = lower_bound;
  return layout;
}

std::vector<Dim> OpenArguments(const planner::Plan& plan) {
  using Kind = planner::Argument::Kind;
  std::vector<Dim> open;
  for (const planner::Launch& launch : plan.launches) {
    for (const planner::Argument& argument : launch.arguments) {
      const Dim value = argument.value;
      if (argument.kind != Kind::kInt && argument.kind != Kind::kDivisor) continue;
      if (value.is_constant() && std::in_range<int32_t>(value.actual())) continue;
      if (std::ranges::none_of(open, [&](Dim x) { return Same(x, value); })) open.push_back(value);
    }
  }
  return open;
}

}  // namespace

Binder::Binder(const planner::Plan& plan, const ocl::DeviceInfo& device, bool reuse_memory)
    : plan_(plan), device_(device), reuse_memory_(reuse_memory) {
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
    for (const planner::Argument& argument : plan.launches[step].arguments) {
      if (argument.kind != planner::Argument::Kind::kTexels) continue;
      if (block_of[argument.storage] >= 0) blocks_[block_of[argument.storage]].is_image = true;
    }
  }
  for (const planner::Watchpoint& watchpoint : plan.watchpoints)
    use(watchpoint.operand.storage, watchpoint.after_launch);
  if (plan.cache_updates != nullptr && Same(plan.cache_updates->updates[0].count, 1)) {
    token_cache_ = &plan.cache_updates->updates[0];
    open_arguments_ = OpenArguments(plan);
  }
  for (int i = 0; i < plan.storages.size(); ++i) {
    if (!plan.storages[i].bytes.is_constant()) varying_storages_.push_back(i);
  }
}

double Binder::Headroom(Span<int64_t> dims) const {
  if (token_cache_ == nullptr) return 1;
  const ir::AppendOp& op = token_cache_->op;
  // A cache of fixed size does not tell how much of it is in use.
  const Dim extent = plan_.outputs[token_cache_->output].shape[op.axis];
  if (Same(extent, token_cache_->capacity)) return 2;
  return static_cast<double>(token_cache_->capacity.In(dims)) /
         static_cast<double>(std::max<int64_t>(extent.In(dims) - 1, 1));
}

bool Binder::ServesToken(const Binding& earlier, Span<int64_t> dims) const {
  const Dim capacity = token_cache_->capacity;
  return capacity.In(dims) == capacity.In(earlier.dims) &&
         std::ranges::all_of(open_arguments_,
                             [&](Dim x) { return std::in_range<int32_t>(x.In(dims)); }) &&
         std::ranges::all_of(varying_storages_, [&](int storage) {
           return plan_.storages[storage].bytes.In(dims) <= earlier.reserved_bytes[storage];
         });
}

const Binding& Binder::Bind(Span<int64_t> dims) {
  if (token_cache_ != nullptr && !recent_.empty() && ServesToken(recent_.front(), dims)) {
    return recent_.front();
  }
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
  const double headroom = Headroom(dims);
  for (int i = 0; i < plan_.storages.size(); ++i) {
    const Storage& storage = plan_.storages[i];
    const int64_t bytes = planner::AlignStorage(storage.bytes.In(dims));
    CheckStorageFits(plan_, i, bytes, device_.max_allocation_bytes, device_.name);
    const double factor = storage.bytes.is_constant() ? 1 : headroom;
    const auto roomy = static_cast<int64_t>(static_cast<double>(bytes) * factor);
    const int64_t reserved = planner::AlignStorage(roomy);
    binding.reserved_bytes.push_back(reserved <= device_.max_allocation_bytes ? reserved : bytes);
    if (storage.kind == Storage::Kind::kInput || storage.kind == Storage::Kind::kOutput) {
      binding.input_output_bytes += bytes;
    }
  }
  for (const planner::Launch& launch : plan_.launches) CheckArgumentRanges(launch, dims);

  for (size_t i = 0; i < blocks_.size(); ++i) {
    blocks_[i].bytes = binding.reserved_bytes[temporaries_[i]];
  }
  const int64_t limit = device_.max_allocation_bytes;
  binding.arena =
      reuse_memory_ ? planner::PlanArena(blocks_, limit) : PlanWithoutReuse(blocks_, limit);
  return binding;
}

}  // namespace onnxcl::executor
