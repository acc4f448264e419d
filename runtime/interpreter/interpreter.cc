#include "runtime/interpreter/interpreter.h"

#include <algorithm>
#include <atomic>
#include <random>

#include "frontend/lower/op_table.h"

namespace onnxcl::interpreter {
namespace {

uint32_t NextRunNumber() {
  static std::atomic<uint32_t> next = std::random_device()();
  return next++;
}

Tensor Nonce(uint64_t run, int64_t iteration) {
  const uint64_t nonce = run << 32 | static_cast<uint32_t>(iteration);
  return Tensor::FromInts(DType::kInt64, {}, {static_cast<int64_t>(nonce)});
}

bool Has(Span<Slot> slots, Slot slot) { return std::ranges::find(slots, slot) != slots.end(); }

bool IsReadAfter(const SourceGraph& graph, int position, Slot slot) {
  return Has(graph.outputs, slot) || std::any_of(graph.nodes.begin() + position + 1,
                                                 graph.nodes.end(), [&](const SourceNode& node) {
                                                   return Has(node.inputs, slot) ||
                                                          Has(node.captures, slot);
                                                 });
}

}  // namespace

Interpreter::Interpreter(const Environment& environment, SegmentCache& cache, ir::Backend& backend)
    : environment_(environment), cache_(cache), backend_(backend), run_number_(NextRunNumber()) {
  frame_[kNonceSlot] = {Nonce(run_number_, 0)};
}

std::vector<Held> Interpreter::Run(const SourceGraph& graph, std::vector<Held> inputs,
                                   const std::vector<bool>& to_host, bool is_last) {
  ONNXCL_REQUIRE(inputs.size() == graph.inputs.size(), "its graph takes ", graph.inputs.size(),
                 " inputs, not ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) Store(graph.inputs[i], std::move(inputs[i]));
  return RunGraph(graph, to_host, is_last, {});
}

std::vector<Held> Interpreter::RunBranch(const SourceGraph& branch) {
  ONNXCL_REQUIRE(branch.inputs.empty(), "a branch must have no inputs");
  const std::vector<Slot> expiring = dying_;
  return RunGraph(branch, std::vector<bool>(branch.outputs.size()), false, expiring);
}

std::vector<Held> Interpreter::RunGraph(const SourceGraph& graph, const std::vector<bool>& to_host,
                                        bool is_last, Span<Slot> expiring) {
  const int count = static_cast<int>(graph.nodes.size());
  for (int position = 0; position < count;) {
    backend_.CheckCancelled();
    if (!StartsNoSegment(graph.nodes[position])) {
      const BoundSegment bound =
          cache_.Get(environment_, graph, position, to_host, frame_, backend_);
      if (bound.segment->end > position) {
        position = bound.segment->end;
        RunSegment(bound, to_host, is_last && position == count);
        continue;
      }
    }
    dying_ = graph.nodes[position].last_reads;
    for (const Slot slot : expiring) {
      if (!IsReadAfter(graph, position, slot)) dying_.push_back(slot);
    }
    Interpret(graph.nodes[position++]);
  }
  std::vector<Held> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Slot slot : graph.outputs) {
    const auto own = frame_.find(slot);
    // Only a sequence costs enough to copy.
    const bool moves = own != frame_.end() && !own->second.datum.items.empty() &&
                       (!Has(graph.captures, slot) || Has(expiring, slot)) &&
                       std::ranges::count(graph.outputs, slot) == 1;
    Held& output = outputs.emplace_back(moves ? std::move(own->second) : Load(slot));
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
    const auto held = frame_.find(slot);
    if (held == frame_.end()) continue;
    const Held& input = held->second;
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

Held Interpreter::TakeInput(const SourceNode& node, size_t index) {
  const Slot slot = index < node.inputs.size() ? node.inputs[index] : kNoSlot;
  const bool moves = frame_.contains(slot) && Has(dying_, slot) && !Has(node.captures, slot) &&
                     std::ranges::count(node.inputs, slot) == 1;
  return moves ? std::move(frame_.at(slot)) : Load(slot);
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
  frame_[kNonceSlot] = {Nonce(run_number_, iterations_)};
}

// A loop would otherwise upload what it reads from outside in every iteration.
Tensor Interpreter::BackendInput(const Segment& segment, TensorPlace place) {
  constexpr int64_t kFewestBytes = 1024;
  Held& held = frame_.at(segment.signature.patterns[place.pattern].slot);
  const Tensor& tensor = TensorsOf(held.datum)[place.item];
  if (iterations_ == 0 || held.datum.kind != Datum::Kind::kTensor || tensor.on_device() ||
      tensor.byte_size() < kFewestBytes) {
    return tensor;
  }
  if (!held.uploaded) held.uploaded = backend_.ToDevice(tensor);
  return *held.uploaded;
}

std::vector<Tensor> Interpreter::RunOnBackend(const BoundSegment& bound,
                                              const std::vector<bool>& to_host, bool is_last) {
  const Segment& segment = *bound.segment;
  if (segment.executable == nullptr) return {};
  std::vector<Tensor> inputs;
  inputs.reserve(segment.backend_inputs.size());
  for (const int index : segment.backend_inputs) {
    inputs.push_back(BackendInput(segment, segment.inputs[index]));
  }
  ir::GraphRun run{inputs, bound.dims, segment.to_host, is_last};
  if (is_last) run.model_outputs = segment.graph_outputs;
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
  ONNXCL_SUPPORTED(row->host != nullptr || row->edit != nullptr || row->takes_strings,
                   "this op does not take strings");
  const SharedLabels labels = LabelsAfter(node);
  std::vector<Held> outputs;
  for (Datum& datum : RunOnHost(node, *row)) {
    outputs.push_back({std::move(datum), Role::kData, labels});
  }
  return outputs;
}

std::vector<Datum> Interpreter::RunOnHost(const SourceNode& node, const OpRow& row) {
  const bool reads_all = row.kind != OpRow::Kind::kBookkeeping;
  // A sequence is lent rather than copied, so that reading one item does not cost its length.
  Datum* lender = nullptr;
  std::vector<Datum> inputs;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const auto held = frame_.find(node.inputs[i]);
    if (!reads_all && row.edit == nullptr && i == 0 && held != frame_.end() &&
        std::ranges::count(node.inputs, held->first) == 1) {
      lender = &held->second.datum;
      inputs.push_back(std::move(*lender));
      continue;
    }
    Datum& input =
        inputs.emplace_back((i == 0 && row.edit ? TakeInput(node, i) : Input(node, i)).datum);
    if (reads_all || i == row.position_input) MoveToHost(input);
  }
  for (const Slot slot : node.staged) MoveToHost(inputs.emplace_back(Load(slot).datum));
  if (reads_all) backend_.NoteHostNode(*node.origin);
  std::vector<Datum> outputs;
  if (row.edit != nullptr) {
    ONNXCL_REQUIRE(!inputs.empty(), "it has no input");
    row.edit(outputs.emplace_back(std::move(inputs[0])), inputs);
  } else {
    outputs =
        row.host != nullptr ? row.host(node, inputs) : RunWithStrings(environment_, node, inputs);
  }
  if (lender != nullptr) *lender = std::move(inputs[0]);
  return outputs;
}

}  // namespace onnxcl::interpreter
