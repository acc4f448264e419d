#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/planner/plan.h"

namespace onnxcl::planner {

// Collects the storages and launches of a plan.
class PlanBuilder {
 public:
  explicit PlanBuilder(const ir::Graph& graph);

  // Row-major unless an order is given. A temporary that depends only on constants is moved out of
  // the arena and filled once, whatever `is_constant` says.
  Operand Temporary(DType dtype, const Shape& shape, bool is_constant = false);
  Operand Temporary(DType dtype, const Shape& shape, const std::vector<int>& order,
                    bool is_constant);
  Operand Boundary(Storage::Kind kind, int index, const ir::Node& node);
  Operand Uploaded(const Tensor& tensor);
  Operand Fault() { return Shared(Storage::Kind::kFault, 1, fault_); }
  Operand Counters() { return Shared(Storage::Kind::kCounters, kCounterCount, counters_); }

  // Given to the launches added from now on.
  void set_origins(ir::Origins origins) { origins_ = std::move(origins); }
  void set_chaining(std::optional<Chaining> chaining) { plan_.chaining = std::move(chaining); }
  void set_node(int id) { node_ = id; }
  int node() const { return node_; }
  void Add(Launch launch);
  void KeepLastLaunchInEveryRun() { plan_.launches.back().every_run = true; }
  void RepeatLastLaunch(const Dim& times) { plan_.launches.back().repeats = times; }
  // Notes that the last launch completed the tensor `name`.
  void AddWatchpoint(const std::string& name, const Operand& operand);
  const Storage& storage(const Operand& operand) const { return plan_.storages[operand.storage]; }
  void set_cache_updates(std::shared_ptr<const CacheUpdates> updates) {
    plan_.cache_updates = std::move(updates);
  }
  int launch_count() const { return static_cast<int>(plan_.launches.size()); }

  std::shared_ptr<const Plan> Finish() &&;

 private:
  Operand Allocate(Storage storage, DType dtype, const Shape& shape, const std::vector<int>& order);
  Operand Shared(Storage::Kind kind, int64_t words, Operand& cached);

  Plan plan_;
  ir::Origins origins_;
  int node_ = -1;
  Operand fault_;
  Operand counters_;
};

}  // namespace onnxcl::planner
