#include "runtime/planner/layout.h"

#include <algorithm>

#include "runtime/planner/cache_updates.h"
#include "runtime/planner/operand.h"

namespace onnxcl::planner {
namespace {

using ir::Value;

bool IsWindow(Value node) { return node->Is<ir::ConvOp>() || node->Is<ir::PoolOp>(); }
bool IsInvertible(Value node) { return node->Is<ir::ReshapeOp>() || node->Is<ir::TransposeOp>(); }

// A reshape that copies writes its elements in their row-major order.
bool NeedsRowMajorResult(Value node) {
  return node->Is<ir::ReshapeOp>() || node->Is<ir::RecurrentOp>();
}

std::optional<Operand> Through(Value view, Operand operand) {
  if (const auto* transpose = view->As<ir::TransposeOp>()) {
    return Transposed(std::move(operand), transpose->permutation);
  }
  if (const auto* slice = view->As<ir::SliceOp>()) {
    for (int axis = 0; axis < view->rank(); ++axis) {
      operand = Sliced(operand, axis, slice->starts[axis], view->shape[axis], slice->steps[axis]);
    }
    return operand;
  }
  if (view->Is<ir::BroadcastOp>()) return Broadcasted(std::move(operand), view->shape);
  if (view->Is<ir::ReshapeOp>()) return Reshaped(std::move(operand), view->shape);
  operand.dtype = view->dtype;
  return operand;
}

// Where a chain's source must be for its last view to land on `operand`.
std::optional<Operand> BackThrough(const std::vector<Value>& chain,
                                   std::optional<Operand> operand) {
  for (auto view = chain.rbegin(); operand && view != chain.rend(); ++view) {
    if (const auto* transpose = (*view)->As<ir::TransposeOp>()) {
      std::vector<int> inverse(transpose->permutation.size());
      for (int axis = 0; axis < inverse.size(); ++axis)
        inverse[transpose->permutation[axis]] = axis;
      operand = Transposed(*operand, inverse);
    } else {
      operand = Reshaped(*operand, (*view)->inputs[0]->shape);
    }
  }
  return operand;
}

Operand Unplaced(Value node, const std::vector<int>& order) {
  return {.dtype = node->dtype, .shape = node->shape, .strides = DenseStrides(node->shape, order)};
}

// Where a chain's source must be for its last view to be row-major.
std::optional<Operand> RowMajorAtEnd(const std::vector<Value>& chain) {
  return BackThrough(chain, Unplaced(chain.back(), AxisRange(0, chain.back()->rank())));
}

int InnermostAxis(const Operand& operand) {
  const std::vector<int> order = MemoryOrder(operand);
  const auto axis =
      std::find_if(order.rbegin(), order.rend(), [&](int i) { return !Same(operand.shape[i], 1); });
  return axis == order.rend() ? -1 : *axis;
}

bool IsSameView(const Operand& a, const Operand& b) {
  if (a.storage != b.storage || !Same(a.offset, b.offset)) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (!Same(a.shape[axis], 1) && !Same(a.strides[axis], b.strides[axis])) return false;
  }
  return true;
}

Operand CacheOutput(PlanBuilder& plan, int index, const ir::Node& append) {
  ir::Node roomy = append;
  roomy.shape[append.As<ir::AppendOp>()->axis] = CapacityOf(append);
  Operand cache = plan.Boundary(Storage::Kind::kOutput, index, roomy);
  cache.shape = append.shape;
  return cache;
}

// The value that an Append stores unchanged at a place that strides can name, or null.
Value AppendedAsItIs(Value node) {
  const auto* append = node->As<ir::AppendOp>();
  if (append == nullptr || append->has_starts || node->prologue->op != ir::ExprOp::kRead) {
    return nullptr;
  }
  Value added = node->inputs[node->prologue->index];
  const bool fits = added->dtype == node->dtype && SameShape(added->shape, node->domain);
  return fits && !added->is_constant ? added : nullptr;
}

}  // namespace

Layout::Layout(const ir::Graph& graph, const std::vector<Value>& schedule, PlanBuilder& plan)
    : plan_(plan),
      placed_(graph.node_count()),
      readers_(graph.node_count()),
      output_index_(graph.node_count(), -1) {
  for (Value node : schedule) {
    for (Value input : node->inputs) readers_[input->id].push_back(node);
  }
  for (int i = 0; i < graph.inputs.size(); ++i) {
    placed_[graph.inputs[i]->id] = plan.Boundary(Storage::Kind::kInput, i, *graph.inputs[i]);
  }
  for (int i = 0; i < graph.outputs.size(); ++i) {
    const ir::Node& output = *graph.outputs[i];
    output_index_[output.id] = i;
    if (output.Is<ir::AppendOp>()) {
      placed_[output.id] = outputs_.emplace_back(CacheOutput(plan, i, output));
    } else {
      outputs_.push_back(plan.Boundary(Storage::Kind::kOutput, i, output));
    }
  }
  if (std::ranges::any_of(graph.outputs, &ir::Node::Is<ir::AppendOp>)) {
    plan.set_cache_updates(std::make_shared<CacheUpdates>(graph));
  }
}

bool Layout::Place(Value node) {
  if (node->Is<ir::InputOp>()) return false;
  std::optional<Operand>& placed = placed_[node->id];
  if (node->empty()) {
    placed = Unplaced(node, AxisRange(0, node->rank()));
    return false;
  }
  if (const auto* constant = node->As<ir::ConstantOp>()) {
    placed = plan_.Uploaded(constant->tensor);
    return false;
  }
  if (node->is_view()) {
    placed = Through(node, of(node->inputs[0]));
    if (placed) return false;
  }
  if (!placed) Settle(node);
  Value added = AppendedAsItIs(node);
  return added == nullptr || !IsSameView(of(added), AppendedPart(*node));
}

Operand Layout::AppendedPart(const ir::Node& append) const {
  const ir::AppendOp& op = *append.As<ir::AppendOp>();
  return Sliced(*placed_[append.id], op.axis, op.start, append.domain[op.axis]);
}

const Layout::Parts& Layout::PartsOf(const ir::Node& concat) const {
  Parts& parts = parts_[&concat];
  if (!parts.starts.empty()) return parts;
  Dim start = 0;
  for (Value input : concat.inputs) {
    parts.index_of.try_emplace(input, static_cast<int>(parts.starts.size()));
    parts.starts.push_back(start);
    start += input->shape[concat.As<ir::ConcatOp>()->axis];
  }
  return parts;
}

Operand Layout::ConcatPart(const ir::Node& concat, int index) const {
  const int axis = concat.As<ir::ConcatOp>()->axis;
  Operand part = Sliced(*placed_[concat.id], axis, PartsOf(concat).starts[index], 0);
  part.shape = concat.inputs[index]->shape;
  return part;
}

std::vector<int> Layout::NaturalOrder(Value node) const {
  const auto& readers = readers_[node->id];
  const bool feeds_window = std::any_of(readers.begin(), readers.end(), [&](Value reader) {
    return IsWindow(reader) && reader->inputs[0] == node;
  });
  if (NeedsRowMajorResult(node) || node->is_constant) return AxisRange(0, node->rank());
  // A convolution repacks an image's few channels anyway, and they would make a poor inner axis.
  if (IsWindow(node) || (feeds_window && node->shape[1].nominal() > 3))
    return ChannelsLast(node->rank());
  Value leader = nullptr;
  if (!node->Is<ir::MatMulOp>() && !node->Is<ir::AttentionOp>()) {
    for (Value input : node->inputs) {
      if (input->rank() != node->rank() || input->is_constant) continue;
      if (leader == nullptr || input->size().nominal() > leader->size().nominal()) leader = input;
    }
  }
  return leader != nullptr ? MemoryOrder(of(leader)) : AxisRange(0, node->rank());
}

// Without recursion, as concatenations may nest to any depth.
void Layout::Settle(Value node) {
  for (Waiting waiting = {{node, NaturalOrder(node)}}; !waiting.empty();) {
    const auto [next, order] = waiting.back();
    const std::optional<Operand> place = Destination(next, order, waiting);
    if (waiting.back().first != next) continue;
    placed_[next->id] =
        place ? *place : plan_.Temporary(next->dtype, next->shape, order, next->is_constant);
    waiting.pop_back();
  }
}

// The part of a graph output, cache or concatenation that `value` is.
std::optional<Operand> Layout::Container(Value value, const std::vector<int>& order,
                                         Waiting& waiting) {
  if (output_index_[value->id] >= 0) {
    if (value->is_constant) return std::nullopt;
    return outputs_[output_index_[value->id]];
  }
  for (Value reader : readers_[value->id]) {
    if (AppendedAsItIs(reader) == value) return AppendedPart(*reader);
    if (!reader->Is<ir::ConcatOp>() || reader->is_constant != value->is_constant) continue;
    if (placed_[reader->id]) return ConcatPart(*reader, PartsOf(*reader).index_of.at(value));
    waiting.emplace_back(reader, order);
    break;
  }
  return std::nullopt;
}

// A node with several readers, one of which transposes and then reshapes it, spares that copy if
// the others can still read whole rows.
std::optional<Operand> Layout::OrderForSharedReshape(Value node, const Operand& natural) const {
  const std::vector<Value>& readers = readers_[node->id];
  const auto is_view = [](Value reader) { return reader->is_view(); };
  if (readers.size() < 2 || std::ranges::count_if(readers, is_view) != 1) return std::nullopt;
  Value transpose = *std::ranges::find_if(readers, is_view);
  if (!transpose->Is<ir::TransposeOp>() || readers_[transpose->id].size() != 1) return std::nullopt;
  Value reshape = readers_[transpose->id][0];
  if (!reshape->Is<ir::ReshapeOp>() || Through(reshape, *Through(transpose, natural)))
    return std::nullopt;
  std::optional<Operand> place = RowMajorAtEnd({transpose, reshape});
  return place && InnermostAxis(*place) == InnermostAxis(natural) ? place : std::nullopt;
}

std::optional<Operand> Layout::Destination(Value node, const std::vector<int>& order,
                                           Waiting& waiting) {
  // Follow the views that are the node's only readers, and what they make of its natural order.
  std::vector<Value> chain;
  Value last = node;
  const Operand natural = Unplaced(node, order);
  std::optional<Operand> seen = natural;
  size_t first_copy = 0;
  while (last->uses == 1 && !readers_[last->id].empty() && IsInvertible(readers_[last->id][0])) {
    last = chain.emplace_back(readers_[last->id][0]);
    if (!seen) continue;
    seen = Through(last, *seen);
    first_copy = chain.size();
  }
  const auto suits = [&](const std::optional<Operand>& place) {
    if (!place || (NeedsRowMajorResult(node) && !IsRowMajor(*place))) return false;
    // Other readers expect the natural order.
    return last->uses == 1 || InnermostAxis(*place) == InnermostAxis(natural);
  };
  const std::vector<int> last_order = chain.empty() ? order
                                      : seen        ? MemoryOrder(*seen)
                                                    : AxisRange(0, last->rank());
  if (auto place = BackThrough(chain, Container(last, last_order, waiting)); suits(place))
    return place;
  if (waiting.back().first != node || NeedsRowMajorResult(node)) return std::nullopt;

  chain.resize(first_copy);
  std::optional<Operand> place = seen ? OrderForSharedReshape(node, natural) : RowMajorAtEnd(chain);
  if (place) {
    place->storage = plan_.Temporary(node->dtype, node->shape).storage;
    place->is_constant = node->is_constant;
  }
  return place;
}

}  // namespace onnxcl::planner
