// Computes only the last position of whatever is read only there, such as a decoder's logits and
// the work that leads to them after its last attention.

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::ExprOp;
using ir::Value;

// In place of the axis along which only the last position is read.
constexpr int kWhole = -1;
constexpr int kUnread = -2;

// Whether it takes the last of [..., positions, features].
bool TakesLastPosition(Value node) {
  const auto* slice = node->As<ir::SliceOp>();
  if (slice == nullptr || node->rank() < 3 || node->is_constant) return false;
  const int axis = node->rank() - 2;
  Shape shape = node->inputs[0]->shape;
  const Dim extent = std::exchange(shape[axis], 1);
  return Same(slice->starts[axis], extent - 1) && SameShape(shape, node->shape) &&
         std::ranges::count(slice->steps, 1) == node->rank();
}

// The operand's axis that lines up with `axis` of its reader, unless it is broadcast there.
int AlignedAxis(Value reader, Value operand, int axis) {
  const int own = axis + operand->rank() - reader->rank();
  return own >= 0 && !Same(operand->shape[own], 1) ? own : kWhole;
}

int AxisBeforeReshape(Value reshape, int axis) {
  const Shape& from = reshape->inputs[0]->shape;
  const Dim outer = Product(Span<Dim>(reshape->shape).first(axis));
  for (int own = 0; own < from.size(); ++own) {
    if (Same(from[own], reshape->shape[axis]) && Same(Product(Span<Dim>(from).first(own)), outer)) {
      return own;
    }
  }
  return kWhole;
}

// What the node's last position along `axis` needs of each input. Empty if it needs all of them.
std::vector<int> OperandAxes(Value node, int axis) {
  std::vector<int> axes(node->inputs.size(), kWhole);
  const auto is_apart = [&](const auto* op) {
    return op != nullptr && std::ranges::count(op->axes, axis) == 0;
  };
  if (const auto* map = node->As<ir::MapOp>()) {
    if (ir::Contains(map->expr, ExprOp::kFetch) || ir::Contains(map->expr, ExprOp::kCheck) ||
        ir::Contains(map->expr, ExprOp::kCoordinate)) {
      return {};
    }
    for (size_t i = 0; i < axes.size(); ++i) axes[i] = AlignedAxis(node, node->inputs[i], axis);
  } else if (const auto* matmul = node->As<ir::MatMulOp>(); matmul && axis == node->rank() - 2) {
    axes[0] = axis;
    if (matmul->form == ir::MatMulOp::Form::kInteger) {
      axes[2] = AlignedAxis(node, node->inputs[2], axis);
    }
  } else if (is_apart(node->As<ir::NormOp>()) || is_apart(node->As<ir::SoftmaxOp>()) ||
             is_apart(node->As<ir::ReduceOp>())) {
    axes[0] = axis;
  } else if (node->Is<ir::ReshapeOp>()) {
    axes[0] = AxisBeforeReshape(node, axis);
  }
  return std::ranges::count(axes, kWhole) == std::ssize(axes) ? std::vector<int>() : axes;
}

}  // namespace

void NarrowToLastPosition(ir::Graph& graph) {
  const std::vector<Value> schedule = graph.Schedule();
  if (std::ranges::none_of(schedule, TakesLastPosition)) return;
  std::vector<int> wanted(graph.node_count(), kUnread);
  const auto want = [&](Value value, int axis) {
    int& known = wanted[value->id];
    known = known == kUnread || known == axis ? axis : kWhole;
  };
  for (Value output : graph.outputs) want(output, kWhole);
  // By id; empty for the nodes that stay whole.
  std::vector<std::vector<int>> operand_axes(graph.node_count());
  for (auto next = schedule.rbegin(); next != schedule.rend(); ++next) {
    Value node = *next;
    std::vector<int>& axes = operand_axes[node->id];
    if (wanted[node->id] >= 0 && !node->is_constant) axes = OperandAxes(node, wanted[node->id]);
    const int otherwise = TakesLastPosition(node) ? node->rank() - 2 : kWhole;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      want(node->inputs[i], axes.empty() ? otherwise : axes[i]);
    }
  }

  // Rewrite replaces no node but the slices, which are never narrowed themselves.
  std::unordered_map<Value, Value> narrowed;
  ir::Rewrite(graph, [&](Builder& builder, Value node) -> Value {
    const auto last_of = [&](Value value, int axis) {
      if (axis == kWhole) return value;
      const auto found = narrowed.find(value);
      return found != narrowed.end() ? found->second
                                     : builder.SliceAxis(value, axis, value->shape[axis] - 1, 1);
    };
    if (TakesLastPosition(node)) {
      return narrowed.contains(node->inputs[0]) ? narrowed[node->inputs[0]] : nullptr;
    }
    if (operand_axes[node->id].empty()) return nullptr;
    ir::Node copy = *node;
    copy.name.clear();
    copy.shape[wanted[node->id]] = 1;
    for (size_t i = 0; i < copy.inputs.size(); ++i) {
      copy.inputs[i] = last_of(copy.inputs[i], operand_axes[node->id][i]);
    }
    narrowed[node] = graph.Add(std::move(copy));
    return nullptr;
  });
}

}  // namespace onnxcl::passes
