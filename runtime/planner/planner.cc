#include "runtime/planner/planner.h"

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

class Planner {
 public:
  Planner(ir::Graph& graph, Operators& operators)
      : graph_(graph),
        operators_(operators),
        schedule_(graph.Schedule()),
        plan_(graph),
        layout_(graph, schedule_, plan_) {}

  std::shared_ptr<const Plan> Run() && {
    for (ir::Value node : schedule_) {
      try {
        if (layout_.Place(node)) Emit(node);
      } catch (const Error& error) {
        throw error.WithContext(ir::Describe(node->origins));
      }
    }
    for (int i = 0; i < graph_.outputs.size(); ++i) {
      ir::Value output = graph_.outputs[i];
      plan_.set_origins(output->origins);
      if (!output->empty()) Move(layout_.of(output), layout_.graph_output(i));
    }
    return std::move(plan_).Finish();
  }

 private:
  void Move(const Operand& from, const Operand& to) {
    if (!IsInPlace(from, to)) operators_.Copy(from, to, plan_);
  }

  void Emit(ir::Value node) {
    plan_.set_origins(node->origins);
    const int launches_before = plan_.launch_count();
    Site site{*node, {}, layout_.of(node)};
    for (ir::Value input : node->inputs) site.inputs.push_back(layout_.of(input));
    if (node->Is<ir::ConcatOp>()) {
      for (int i = 0; i < site.inputs.size(); ++i)
        Move(site.inputs[i], layout_.ConcatPart(node, i));
    } else if (node->Is<ir::ReshapeOp>()) {
      Operand target = site.output;
      target.shape = site.inputs[0].shape;
      target.strides = DenseStrides(target.shape, AxisRange(0, target.rank()));
      operators_.Copy(site.inputs[0], target, plan_);
    } else {
      operators_.Emit(site, plan_);
    }
    if (!node->name.empty() && plan_.launch_count() > launches_before) {
      plan_.AddWatchpoint(node->name, site.output);
    }
  }

  ir::Graph& graph_;
  Operators& operators_;
  std::vector<ir::Value> schedule_;
  PlanBuilder plan_;
  Layout layout_;
};

}  // namespace

std::shared_ptr<const Plan> MakePlan(ir::Graph& graph, Operators& operators) {
  return Planner(graph, operators).Run();
}

}  // namespace onnxcl::planner
