#include "runtime/planner/planner.h"

#include <algorithm>
#include <list>

#include "runtime/base/error.h"
#include "runtime/planner/layout.h"
#include "runtime/planner/operand.h"

namespace onnxcl::planner {
namespace {

bool IsInPlace(const Operand& from, const Operand& to) {
  if (from.storage != to.storage || from.offset != to.offset) return false;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (!Same(from.shape[axis], 1) && from.strides[axis] != to.strides[axis]) return false;
  }
  return true;
}

// Whether the site, with what it claimed, writes one of the storages read, or names the one
// written.
bool Interferes(const Site& site, const std::vector<Operand>& read, const Operand& written) {
  const auto is_in = [](int storage, const std::vector<Operand>& operands) {
    return std::ranges::count(operands, storage, &Operand::storage) > 0;
  };
  return is_in(site.output.storage, read) || is_in(written.storage, site.inputs) ||
         site.output.storage == written.storage ||
         std::ranges::any_of(site.claimed,
                             [&](const Site& part) { return Interferes(part, read, written); });
}

ir::Origins OriginsOf(const Site& site) {
  ir::Origins origins;
  for (const Site& part : site.claimed) ir::MergeOrigins(origins, OriginsOf(part));
  ir::MergeOrigins(origins, site.node.origins);
  return origins;
}

class Planner {
 public:
  Planner(ir::Graph& graph, Operators& operators)
      : graph_(graph),
        operators_(operators),
        schedule_(graph.Schedule()),
        plan_(graph),
        layout_(graph, schedule_, plan_),
        claimants_(graph.node_count()) {}

  std::shared_ptr<const Plan> Run() && {
    for (ir::Value node : schedule_) {
      for (ir::Value claimed : operators_.Claim(*node)) {
        if (claimants_[claimed->id] == nullptr) claimants_[claimed->id] = node;
      }
    }
    for (ir::Value node : schedule_) {
      try {
        if (layout_.Place(node)) Visit(node);
      } catch (const Error& error) {
        throw error.WithContext(ir::Describe(node->origins));
      }
    }
    for (int i = 0; i < graph_.outputs.size(); ++i) {
      ir::Value output = graph_.outputs[i];
      plan_.set_origins(output->origins);
      if (!output->empty()) Move(layout_.of(output), layout_.graph_output(i));
    }
    plan_.set_chaining(operators_.Chains());
    return std::move(plan_).Finish();
  }

 private:
  void Move(const Operand& from, const Operand& to) {
    if (!IsInPlace(from, to)) operators_.Copy(from, to, plan_);
  }

  void Visit(ir::Value node) {
    Site site{*node, {}, layout_.of(node)};
    for (ir::Value input : node->inputs) site.inputs.push_back(layout_.of(input));
    ir::Value claimant = claimants_[node->id];
    const auto is_in_the_way = [&](const Site& held) {
      ir::Value owner = claimants_[held.node.id];
      return owner != node && owner != claimant && Interferes(held, site.inputs, site.output);
    };
    for (auto held = std::ranges::find_if(held_, is_in_the_way); held != held_.end();
         held = std::ranges::find_if(held_, is_in_the_way)) {
      for (const Site& released : TakeHeldFor(claimants_[held->node.id])) Emit(released);
    }
    site.claimed = TakeHeldFor(node);
    claimant != nullptr ? held_.push_back(std::move(site)) : Emit(site);
  }

  std::vector<Site> TakeHeldFor(ir::Value claimant) {
    const auto is_taken = [&](const Site& held) { return claimants_[held.node.id] == claimant; };
    std::vector<Site> taken;
    std::ranges::copy_if(held_, std::back_inserter(taken), is_taken);
    held_.remove_if(is_taken);
    return taken;
  }

  void Emit(const Site& site) {
    plan_.set_node(site.node.id);
    AddLaunchesOf(site, plan_, [&] { Compute(site); });
    plan_.set_node(-1);
  }

  void Compute(const Site& site) {
    const ir::Node* node = &site.node;
    if (node->Is<ir::ConcatOp>()) {
      for (int i = 0; i < site.inputs.size(); ++i)
        Move(site.inputs[i], layout_.ConcatPart(*node, i));
    } else if (node->Is<ir::ReshapeOp>()) {
      Operand target = site.output;
      target.shape = site.inputs[0].shape;
      target.strides = DenseStrides(target.shape, AxisRange(0, target.rank()));
      operators_.Copy(site.inputs[0], target, plan_);
    } else {
      operators_.Emit(site, plan_);
    }
  }

  ir::Graph& graph_;
  Operators& operators_;
  std::vector<ir::Value> schedule_;
  PlanBuilder plan_;
  Layout layout_;
  // By id.
  std::vector<ir::Value> claimants_;
  // Claimed nodes that wait for their claimants.
  std::list<Site> held_;
};

}  // namespace

void AddLaunchesOf(const Site& site, PlanBuilder& plan, const std::function<void()>& emit) {
  plan.set_origins(OriginsOf(site));
  const int launches_before = plan.launch_count();
  emit();
  if (!site.node.name.empty() && plan.launch_count() > launches_before) {
    plan.AddWatchpoint(site.node.name, site.output);
  }
}

std::shared_ptr<const Plan> MakePlan(ir::Graph& graph, Operators& operators) {
  return Planner(graph, operators).Run();
}

}  // namespace onnxcl::planner
