#include "runtime/interpreter/interpreter.h"

#include <atomic>
#include <random>

#include "frontend/lower/op_table.h"

namespace onnxcl::interpreter {
namespace {

Tensor NextNonce() {
  static std::atomic<int64_t> next = int64_t{std::random_device()()} << 24;
  return Tensor::FromInts(DType::kInt64, {}, {next++});
}

}  // namespace

Interpreter::Interpreter(const Environment& environment, SegmentCache& cache, ir::Backend& backend)
    : environment_(environment), cache_(cache), backend_(backend) {
  frame_[kNonceSlot].datum = NextNonce();
}

std::vector<Held> Interpreter::Run(const SourceGraph& graph, std::vector<Held> inputs,
                                   const std::vector<bool>& to_host, bool is_last) {
  ONNXCL_REQUIRE(inputs.size() == graph.inputs.size(), "its graph takes ", graph.inputs.size(),
                 " inputs, not ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) Store(graph.inputs[i], std::move(inputs[i]));
  const int count = static_cast<int>(graph.nodes.size());
  for (int position = 0; position < count;) {
    backend_.CheckCancelled();
    if (!StartsNoSegment(graph.nodes[position])) {
      const BoundSegment bound = cache_.Get(environment_, graph, position, frame_, backend_);
      if (bound.segment->end > position) {
        position = bound.segment->end;
        RunSegment(bound, to_host, is_last && position == count);
        continue;
      }
    }
    Interpret(graph.nodes[position++]);
  }
  std::vector<Held> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Slot slot : graph.outputs) {
    Held& output = outputs.emplace_back(Load(slot));
    if (to_host[outputs.size() - 1]) MoveToHost(output.datum);
  }
  return outputs;
}

Held Interpreter::Load(Slot slot) const {
  if (slot == kNoSlot) return {};
  const std::shared_ptr<const Tensor>& constant = environment_.model.values[slot].constant;
  return constant ? Held{*constant, Role::kConstant} : frame_.at(slot);
}

void Interpreter::Store(Slot slot, Held held) {
  const Span<Tensor> tensors = TensorsOf(held.datum);
  if (iterations_ > 0 && !tensors.empty()) {
    const Extents& extents = tensors.back().extents();
    Extents& seen = extents_seen_.try_emplace(slot, extents).first->second;
    seen.resize(extents.size(), -1);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (seen[axis] == extents[axis]) continue;
      seen[axis] = -1;
      if (AxisLabel(held.labels, axis) != kFixed) continue;
      held.labels = WithAxisLabel(held.labels, axis, kUnrelated);
    }
  }
  frame_[slot] = std::move(held);
}

// A guess for the results of an interpreted op: an axis varies if it does in some input.
SharedLabels Interpreter::LabelsAfter(const SourceNode& node) const {
  SharedLabels labels;
  // What a host op computes usually varies in its first extent, as a count of boxes does.
  if (node.row->kind != OpRow::Kind::kBookkeeping) labels = WithAxisLabel(labels, 0, kUnrelated);
  for (const Slot slot : node.inputs) {
    const Held input = Load(slot);
    const Span<Tensor> tensors = TensorsOf(input.datum);
    for (int axis = 0; !tensors.empty() && axis < tensors[0].rank(); ++axis) {
      const Label label = AxisLabel(input.labels, axis);
      if (label == kFixed || AxisLabel(labels, axis) != kFixed) continue;
      labels = WithAxisLabel(labels, axis, label);
    }
  }
  return labels;
}

Held Interpreter::Input(const SourceNode& node, size_t index) const {
  return Load(index < node.inputs.size() ? node.inputs[index] : kNoSlot);
}

Tensor Interpreter::HostTensor(const Held& held) const {
  ONNXCL_REQUIRE(held.datum.kind == Datum::Kind::kTensor, "expected a tensor");
  const Tensor& tensor = held.datum.tensor;
  return tensor.on_device() ? backend_.ToHost(tensor) : tensor;
}

void Interpreter::MoveToHost(Datum& datum) const {
  for (Tensor& tensor : TensorsOf(datum)) {
    if (tensor.on_device()) tensor = backend_.ToHost(tensor);
  }
}

void Interpreter::CountIteration() {
  backend_.CheckCancelled();
  if (++iterations_ > environment_.limits.max_loop_iterations) {
    Fail(ErrorKind::kLimit, "loops ran for more than the limit of ",
         environment_.limits.max_loop_iterations, " iterations");
  }
  frame_[kNonceSlot].datum = NextNonce();
}

std::vector<Tensor> Interpreter::RunOnBackend(const BoundSegment& bound,
                                              const std::vector<bool>& to_host, bool is_last) {
  const Segment& segment = *bound.segment;
  if (segment.executable == nullptr) return {};
  std::vector<Tensor> inputs;
  inputs.reserve(segment.backend_inputs.size());
  for (const int index : segment.backend_inputs) {
    inputs.push_back(segment.signature.TensorAt(segment.inputs[index], frame_));
  }
  ir::GraphRun run{inputs, bound.dims, segment.to_host, is_last};
  for (const auto& [output, graph_output] : segment.graph_outputs) {
    if (to_host[graph_output]) run.to_host[output] = true;
  }
  return backend_.Run(segment.executable, run);
}

void Interpreter::RunSegment(const BoundSegment& bound, const std::vector<bool>& to_host,
                             bool is_last) {
  using Kind = Segment::Source::Kind;
  const Segment& segment = *bound.segment;
  const auto input = [&](int index) {
    return segment.signature.TensorAt(segment.inputs[index], frame_);
  };
  const std::vector<Tensor> shapes =
      segment.shape_arithmetic.Run(environment_.evaluator, input, bound.dims);
  const std::vector<Tensor> computed = RunOnBackend(bound, to_host, is_last);
  const auto fetch = [&](const Segment::Source& source) {
    if (source.kind == Kind::kBackend) return computed[source.index];
    if (source.kind == Kind::kHostProgram) return shapes[source.index];
    return source.kind == Kind::kInput ? input(source.index) : source.constant;
  };
  for (const Segment::Result& result : segment.results) {
    Held held{.role = result.role,
              .labels = is_last ? nullptr : Resolved(result.labels, bound.symbol_labels)};
    held.datum.kind = result.kind;
    if (result.kind == Datum::Kind::kTensor) {
      held.datum.tensor = fetch(result.tensors[0]);
      held.is_fresh = result.tensors[0].kind == Kind::kBackend;
    } else {
      for (const Segment::Source& item : result.tensors) held.datum.items.push_back(fetch(item));
    }
    frame_[result.slot] = std::move(held);
  }
  for (const Slot slot : segment.released) frame_.erase(slot);
}

void Interpreter::Interpret(const SourceNode& node) {
  try {
    std::vector<Held> outputs = Execute(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoSlot) continue;
      ONNXCL_REQUIRE(i < outputs.size(), "it gives only ", outputs.size(), " outputs");
      Store(node.outputs[i], std::move(outputs[i]));
    }
  } catch (const Error& error) {
    throw error.WithContext(ir::Describe({node.origin}));
  }
  for (const Slot slot : node.last_reads) frame_.erase(slot);
}

std::vector<Held> Interpreter::Execute(const SourceNode& node) {
  const OpRow* row = node.row;
  if (row->kind == OpRow::Kind::kControlFlow) return RunControlFlow(*this, node);
  // A device op gets here only because it was given strings.
  if (row->kind == OpRow::Kind::kDevice)
    row = frontend::FindOp(row->domain, row->name, node.opset, true);
  ONNXCL_SUPPORTED(row->host != nullptr || row->takes_strings, "this op does not take strings");

  const bool reads_all = row->kind != OpRow::Kind::kBookkeeping;
  std::vector<Datum> inputs;
  for (int i = 0; i < node.inputs.size(); ++i) {
    Datum& input = inputs.emplace_back(Input(node, i).datum);
    if (reads_all || i == row->position_input) MoveToHost(input);
  }
  for (const Slot slot : node.staged) MoveToHost(inputs.emplace_back(Load(slot).datum));
  if (reads_all) backend_.NoteHostNode(*node.origin);
  const SharedLabels labels = LabelsAfter(node);
  std::vector<Held> outputs;
  for (Datum& datum : row->host != nullptr ? row->host(node, inputs)
                                           : RunWithStrings(environment_, node, inputs)) {
    outputs.push_back({std::move(datum), Role::kData, labels});
  }
  return outputs;
}

}  // namespace onnxcl::interpreter
