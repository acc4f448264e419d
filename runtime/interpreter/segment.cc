#include "runtime/interpreter/segment.h"

#include <algorithm>
#include <unordered_set>

#include "frontend/lower/op_table.h"
#include "runtime/interpreter/lowerer.h"

namespace onnxcl::interpreter {
namespace {

// Larger tensors are data, whatever they are made from.
constexpr int64_t kMostShapeElements = 64;

// Where a node can be computed, from the most to the least restricted origin.
enum class Basis {
  kIntegerSizes,  // Integer arithmetic on this graph's extents.
  kShapes,        // Any arithmetic on extents and on inputs of Role::kShape.
  kData,
};

class SegmentCompiler {
 public:
  SegmentCompiler(const Environment& environment, const SourceGraph& source, Frame& frame,
                  ir::Backend& backend)
      : source_(source),
        is_whole_model_(&source == &environment.model.graph),
        backend_(backend),
        graph_(std::make_unique<ir::Graph>(environment.evaluator, environment.limits)),
        signature_(environment.model, frame, backend, *graph_->symbols()),
        lowerer_(environment, *graph_, frame, signature_) {}

  std::shared_ptr<Segment> Compile(int start, const std::vector<bool>& to_host) {
    int& end = segment_->end = start;
    while (end < source_.nodes.size() && lowerer_.TryLower(source_.nodes[end])) ++end;
    const std::vector<Slot> live = FindLiveValues(start, end);
    FindBases(live);
    for (const Slot slot : live) AddResult(slot);
    LinkGraphOutputs();
    if (is_whole_model_) MarkCaches(to_host);
    segment_->inputs = lowerer_.input_places();
    segment_->symbols = graph_->symbols();
    segment_->signature = std::move(signature_.signature());
    if (graph_->outputs.empty()) {
      graph_->symbols()->Freeze();
    } else {
      DropUnreadInputs();
      segment_->executable = backend_.Compile(std::move(graph_));
    }
    return segment_;
  }

 private:
  // Those that the nodes define for later use. Also lists the older ones that die here.
  std::vector<Slot> FindLiveValues(int start, int end) {
    std::unordered_set<Slot> defined;
    std::unordered_set<Slot> dead;
    std::vector<Slot> live;
    for (int i = start; i < end; ++i) {
      const SourceNode& node = source_.nodes[i];
      for (const Slot slot : node.last_reads) {
        dead.insert(slot);
        if (!defined.contains(slot)) segment_->released.push_back(slot);
      }
      defined.insert(node.outputs.begin(), node.outputs.end());
      live.insert(live.end(), node.outputs.begin(), node.outputs.end());
    }
    std::erase_if(live, [&](Slot slot) { return slot == kNoSlot || dead.contains(slot); });
    return live;
  }

  Basis OwnBasis(Value node) {
    if (!IsStatic(node->shape) || node->size().actual() > kMostShapeElements) return Basis::kData;
    if (const auto* input = node->As<ir::InputOp>()) {
      const int pattern = lowerer_.input_places()[input->index].pattern;
      const Role role = signature_.signature().patterns[pattern].role;
      return role == Role::kShape ? Basis::kShapes : Basis::kData;
    }
    // ShapeValues cannot follow these.
    if (node->Is<ir::ConvOp>() || node->Is<ir::PoolOp>()) return Basis::kData;
    return IsFloat(node->dtype) ? Basis::kShapes : Basis::kIntegerSizes;
  }

  // The builder checked the limit for the actual sizes. Inputs that break it compile anew, and so
  // fail.
  void GuardSize(Value node) const {
    const int64_t most = graph_->limits().max_tensor_bytes / std::max(Bits(node->dtype) / 8, 1);
    if (node->size().actual() <= most) ONNXCL_ASSERT(node->size() <= most);
  }

  void FindBases(const std::vector<Slot>& live) {
    for (const Slot slot : live) {
      const std::vector<Value>& tensors = lowerer_.Get(slot).tensors;
      graph_->outputs.insert(graph_->outputs.end(), tensors.begin(), tensors.end());
    }
    bases_.resize(graph_->node_count());
    for (Value node : graph_->Schedule()) {
      GuardSize(node);
      Basis& basis = bases_[node->id] = OwnBasis(node);
      for (Value input : node->inputs) basis = std::max(basis, bases_[input->id]);
    }
    graph_->outputs.clear();
  }

  Segment::Source SourceOf(Value value) {
    using Kind = Segment::Source::Kind;
    if (const auto* constant = value->As<ir::ConstantOp>()) {
      return {Kind::kConstant, 0, constant->tensor};
    }
    if (const auto* input = value->As<ir::InputOp>()) return {Kind::kInput, input->index};
    if (bases_[value->id] != Basis::kData) {
      return {Kind::kHostProgram, segment_->shape_arithmetic.Add(value)};
    }
    const auto [entry, is_new] = backend_outputs_.try_emplace(value, graph_->outputs.size());
    if (is_new) {
      graph_->outputs.push_back(value);
      segment_->to_host.push_back(value == lowerer_.wanted());
    }
    return {Kind::kBackend, entry->second};
  }

  SharedLabels LabelsOf(Value value) {
    auto labels = std::make_shared<Labels>();
    for (const Dim extent : value->shape) labels->axes.push_back(signature_.LabelOf(extent));
    const bool model_goes_on = segment_->end < source_.nodes.size();
    if (model_goes_on && bases_[value->id] == Basis::kIntegerSizes) {
      for (const Dim dim : lowerer_.Dims(value))
        labels->elements.push_back(signature_.LabelOf(dim));
    }
    return labels;
  }

  bool HostOpReads(Slot slot) const {
    if (segment_->end == source_.nodes.size()) return false;
    const SourceNode& next = source_.nodes[segment_->end];
    return next.row->kind == OpRow::Kind::kHost &&
           std::find(next.inputs.begin(), next.inputs.end(), slot) != next.inputs.end();
  }

  void AddResult(Slot slot) {
    const Lowered& lowered = lowerer_.Get(slot);
    Segment::Result result{slot, lowered.kind};
    for (Value value : lowered.tensors) {
      const Segment::Source& source = result.tensors.emplace_back(SourceOf(value));
      if (source.kind == Segment::Source::Kind::kBackend && HostOpReads(slot)) {
        segment_->to_host[source.index] = true;
      }
    }
    if (!lowered.tensors.empty()) result.labels = LabelsOf(lowered.tensors[0]);
    // The items of a sequence share their labels.
    for (Value item : lowered.tensors) {
      for (int axis = 0; axis < item->rank(); ++axis) {
        if (item->shape[axis].is_constant() || AxisLabel(result.labels, axis) != kFixed) continue;
        result.labels = WithAxisLabel(result.labels, axis, kUnrelated);
      }
    }
    if (lowered.kind == Datum::Kind::kTensor) {
      Value value = lowered.tensors[0];
      if (bases_[value->id] != Basis::kData) result.role = Role::kShape;
      if (value->Is<ir::ConstantOp>()) result.role = Role::kConstant;
    }
    segment_->results.push_back(std::move(result));
  }

  void LinkGraphOutputs() {
    std::unordered_map<Slot, const Segment::Result*> results;
    for (const Segment::Result& result : segment_->results) results[result.slot] = &result;
    for (int output = 0; output < source_.outputs.size(); ++output) {
      const auto found = results.find(source_.outputs[output]);
      if (found == results.end()) continue;
      for (const Segment::Source& source : found->second->tensors) {
        if (source.kind != Segment::Source::Kind::kBackend) continue;
        segment_->graph_outputs.emplace_back(source.index, output);
      }
    }
  }

  void MarkCaches(const std::vector<bool>& to_host) {
    for (const auto& [output, model_output] : segment_->graph_outputs) {
      auto* append = std::get_if<ir::AppendOp>(&graph_->outputs[output]->op);
      if (append == nullptr) continue;
      append->stays_on_device |= !to_host[model_output];
      segment_->cache_outputs.emplace_back(model_output, to_host[model_output]);
    }
  }

  // Inputs that served only for their sizes or contents need not reach the device.
  void DropUnreadInputs() {
    graph_->Schedule();
    std::erase_if(graph_->inputs, [](Value input) { return input->uses == 0; });
    for (Value input : graph_->inputs) {
      int& index = std::get<ir::InputOp>(input->op).index;
      segment_->backend_inputs.push_back(index);
      index = static_cast<int>(segment_->backend_inputs.size()) - 1;
    }
  }

  const SourceGraph& source_;
  bool is_whole_model_;
  ir::Backend& backend_;
  std::unique_ptr<ir::Graph> graph_;
  SignatureBuilder signature_;
  Lowerer lowerer_;
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
  // By node id.
  std::vector<Basis> bases_;
  std::unordered_map<Value, int> backend_outputs_;
};

}  // namespace

bool StartsNoSegment(const SourceNode& node) {
  return node.row->kind != OpRow::Kind::kDevice && !node.is_first_stage && node.row->name != "If";
}

std::shared_ptr<Segment> CompileSegment(const Environment& environment, const SourceGraph& graph,
                                        int start, const std::vector<bool>& to_host, Frame& frame,
                                        ir::Backend& backend) {
  return SegmentCompiler(environment, graph, frame, backend).Compile(start, to_host);
}

}  // namespace onnxcl::interpreter
