#include "runtime/interpreter/lowerer.h"

#include <algorithm>

#include "frontend/lower/op_table.h"

namespace onnxcl::interpreter {

class Lowerer::NodeContext final : public frontend::LoweringContext {
 public:
  NodeContext(const SourceNode& node, Lowerer& lowerer)
      : LoweringContext(node, lowerer.builder_), lowerer_(lowerer) {}

  Value Nonce() override { return TensorIn(kNonceSlot); }

  Value Call(const SourceGraph& graph, Value input) override {
    ONNXCL_REQUIRE(graph.inputs.size() == 1 && graph.outputs.size() == 1,
                   "a nested graph must have one input and one output");
    lowerer_.Set(graph.inputs[0], {Datum::Kind::kTensor, {input}});
    for (const SourceNode& inner : graph.nodes) {
      ONNXCL_SUPPORTED(lowerer_.TryLower(inner), ir::Describe({inner.origin}),
                       " cannot be part of the nested graph: it needs the host");
    }
    builder.set_origins({node.origin});
    return TensorIn(graph.outputs[0]);
  }

  void Output(int index, Value value) override {
    if (has_output(index)) lowerer_.Set(node.outputs[index], {Datum::Kind::kTensor, {value}});
  }

  void OutputSequence(int index, std::vector<Value> items) override {
    if (!has_output(index)) return;
    lowerer_.Set(node.outputs[index], {Datum::Kind::kSequence, std::move(items)});
  }

 private:
  Value TensorIn(Slot slot) override { return lowerer_.GetTensor(slot); }

  std::vector<Value> SequenceIn(Slot slot) override {
    const Lowered& lowered = lowerer_.Get(slot);
    ONNXCL_REQUIRE(lowered.kind == Datum::Kind::kSequence, "'", lowerer_.source_values_[slot].name,
                   "' is not a sequence");
    return lowered.tensors;
  }

  std::vector<Dim> DimsIn(Slot slot) override { return lowerer_.Dims(TensorIn(slot)); }
  Tensor PinnedIn(Slot slot) override { return lowerer_.Pinned(TensorIn(slot)); }

  Lowerer& lowerer_;
};

Lowerer::Lowerer(const Environment& environment, ir::Graph& graph, Frame& frame,
                 SignatureBuilder& signature)
    : source_values_(environment.model.values),
      frame_(frame),
      signature_(signature),
      builder_(graph),
      shape_values_(graph,
                    {.symbols = [this](Value input) { return signature_.Elements(PlaceOf(input)); },
                     .pinned = [this](Value input) { return signature_.Pin(PlaceOf(input)); }}) {}

bool Lowerer::TryLower(const SourceNode& node) {
  try {
    Lower(node);
    return true;
  } catch (const CannotLower&) {
    return false;
  }
}

void Lowerer::Lower(const SourceNode& node) {
  try {
    const OpRow& row = *node.row;
    if (row.name == "If") return LowerIf(node);
    if (row.kind != OpRow::Kind::kDevice && !node.is_first_stage && !IsLocalSequenceOp(node))
      throw CannotLower();
    builder_.set_origins({node.origin});
    NodeContext context(node, *this);
    (node.is_first_stage ? row.first_stage : row.lower)(context);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      ONNXCL_SUPPORTED(node.outputs[i] == kNoSlot || values_.contains(node.outputs[i]), "output ",
                       i, " is not supported");
    }
  } catch (const Error& error) {
    throw error.WithContext(ir::Describe({node.origin}));
  }
}

// Sequences from the frame are left to the interpreter, or each length would compile anew.
bool Lowerer::IsLocalSequenceOp(const SourceNode& node) const {
  return node.row->lower != nullptr && !node.inputs.empty() && values_.contains(node.inputs[0]);
}

void Lowerer::LowerIf(const SourceNode& node) {
  const bool condition = NodeContext(node, *this).ScalarDim(0) != 0;
  const SourceGraph& arm = node.Graph(condition ? "then_branch" : "else_branch");
  ONNXCL_REQUIRE(arm.inputs.empty() && arm.outputs.size() == node.outputs.size(),
                 "a branch must have no inputs and the node's ", node.outputs.size(), " outputs");
  for (const SourceNode& inner : arm.nodes) Lower(inner);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kNoSlot) continue;
    // As in IsLocalSequenceOp.
    const auto held = frame_.find(arm.outputs[i]);
    if (held != frame_.end() && held->second.datum.kind == Datum::Kind::kSequence &&
        std::ranges::count(arm.captures, held->first) > 0 && !values_.contains(held->first)) {
      throw CannotLower();
    }
    Set(node.outputs[i], Get(arm.outputs[i]));
  }
}

const Lowered& Lowerer::Get(Slot slot) {
  if (const auto known = values_.find(slot); known != values_.end()) return known->second;
  if (slot == kNonceSlot || !source_values_[slot].constant) {
    return values_[slot] = ReadFromFrame(slot);
  }
  const Tensor& constant = *source_values_[slot].constant;
  if (constant.dtype() == DType::kString) throw CannotLower();
  Set(slot, {Datum::Kind::kTensor, {builder_.Constant(constant)}});
  return values_[slot];
}

Lowered Lowerer::ReadFromFrame(Slot slot) {
  Held& held = frame_.at(slot);
  Lowered lowered{held.datum.kind};
  const int pattern = signature_.Add(slot);
  const absl::Span<Tensor> tensors = TensorsOf(held.datum);
  bool has_strings = false;
  for (int item = 0; item < tensors.size(); ++item) {
    const TensorPlace place = {pattern, item};
    if (tensors[item].dtype() == DType::kString) {
      has_strings = true;
      signature_.Extents(place);
    } else if (held.role == Role::kConstant) {
      lowered.tensors.push_back(builder_.Constant(signature_.Pin(place)));
    } else {
      lowered.tensors.push_back(builder_.Input(tensors[item].dtype(), signature_.Extents(place)));
      input_places_.push_back(place);
    }
  }
  if (has_strings) throw CannotLower();
  return lowered;
}

Value Lowerer::GetTensor(Slot slot) {
  const Lowered& lowered = Get(slot);
  ONNXCL_REQUIRE(lowered.kind == Datum::Kind::kTensor, "'", source_values_[slot].name,
                 "' is not a tensor");
  return lowered.tensors[0];
}

std::vector<Dim> Lowerer::Dims(Value value) {
  if (auto dims = shape_values_.Dims(value)) return *std::move(dims);
  return ToShape(Pinned(value).ToInts());
}

Tensor Lowerer::Pinned(Value value) {
  if (auto tensor = shape_values_.Pinned(value)) return *std::move(tensor);
  // However large it is, an input must be answered, or no segment could start at this node.
  if (value->Is<ir::InputOp>()) return signature_.Pin(PlaceOf(value));
  wanted_ = value;
  throw CannotLower();
}

TensorPlace Lowerer::PlaceOf(Value input) const {
  return input_places_[input->As<ir::InputOp>()->index];
}

void Lowerer::Set(Slot slot, Lowered lowered) {
  if (lowered.kind == Datum::Kind::kTensor) {
    ir::Node& node = *lowered.tensors[0];
    if (node.name.empty() && !node.Is<ir::InputOp>()) node.name = source_values_[slot].name;
  }
  values_[slot] = std::move(lowered);
}

}  // namespace onnxcl::interpreter
