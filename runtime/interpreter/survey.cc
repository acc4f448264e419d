#include "runtime/interpreter/survey.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "frontend/lower/op_table.h"
#include "runtime/interpreter/lowerer.h"

namespace onnxcl::interpreter {
namespace {

struct MadeUp {
  // Of every extent that is not declared, so that any two of them broadcast.
  int64_t size;
  // Of every element that lowering reads from data: a count, a condition.
  int64_t element;
};
// Far apart, so that a clamped size shows as varying. Strided networks need multiples of 32.
constexpr MadeUp kTrials[] = {{2, 0}, {64, 1}, {960, 2}};
// Of a tensor whose contents are made up.
constexpr int64_t kMostElements = 1 << 16;

// Gives made-up contents to tensors that have none.
class NoBackend final : public ir::Backend {
 public:
  explicit NoBackend(int64_t element) : element_(element) {}

  bool was_read() const { return was_read_; }

  Tensor ToHost(const Tensor& tensor) override {
    was_read_ = true;
    ONNXCL_REQUIRE(tensor.size() <= kMostElements, "too many elements to make up");
    return Tensor::FromInts(tensor.dtype(), tensor.extents(),
                            std::vector<int64_t>(tensor.size(), element_));
  }
  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> /*graph*/) override {
    return nullptr;
  }
  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& /*executable*/,
                          const ir::GraphRun& /*run*/) override {
    return {};
  }
  void NoteHostNode(const ir::Origin& /*origin*/) override {}
  void CheckCancelled() override {}

 private:
  int64_t element_;
  bool was_read_ = false;
};

struct NoMemory final : DeviceMemory {};

using DeclaredShape = std::vector<DeclaredDim>;

std::vector<const SourceGraph*> NestedGraphs(const SourceNode& node) {
  std::vector<const SourceGraph*> graphs;
  for (const frontend::Attribute& attribute : node.attributes) {
    const auto* nested = std::get_if<std::shared_ptr<SourceGraph>>(&attribute.value);
    if (nested != nullptr) graphs.push_back(nested->get());
  }
  return graphs;
}

bool HasRowsThroughout(const SourceNode& node) {
  for (const SourceGraph* graph : NestedGraphs(node)) {
    if (!std::all_of(graph->nodes.begin(), graph->nodes.end(), HasRowsThroughout)) return false;
  }
  return node.row != nullptr;
}

// One lowering of the whole model, which steps over the nodes that it cannot lower.
class Trial {
 public:
  Trial(const Environment& environment, MadeUp made_up)
      : model_(environment.model),
        made_up_(made_up),
        backend_(made_up.element),
        graph_(environment.evaluator, environment.limits),
        signature_(model_, frame_, backend_, *graph_.symbols()),
        lowerer_(environment, graph_, frame_, signature_) {
    frame_[kNonceSlot].datum = Tensor(DType::kInt64, {});
    Walk(model_.graph);
  }

  const std::vector<UnsupportedNode>& refused() const { return refused_; }

  std::optional<DeclaredShape> ShapeOf(Slot slot) {
    const std::optional<Shape> dims = DimsOf(slot);
    if (!dims) return std::nullopt;
    // Made-up data may agree by chance: a slice whose start and end are equal is always empty.
    if (backend_.was_read()) return DeclaredShape(dims->size());
    DeclaredShape shape;
    for (const Dim dim : *dims) {
      shape.push_back(dim.is_constant() ? DeclaredDim{dim.actual()} : DeclaredDim{-1, NameOf(dim)});
    }
    return shape;
  }

 private:
  bool IsKnown(Slot slot) const {
    return slot == kNoSlot || known_.contains(slot) || model_.values[slot].constant;
  }

  std::optional<Shape> DimsOf(Slot slot) {
    if (const auto& constant = model_.values[slot].constant) return ToShape(constant->extents());
    if (!known_.contains(slot)) return std::nullopt;
    const Lowered& lowered = lowerer_.Get(slot);
    if (lowered.kind != Datum::Kind::kTensor) return std::nullopt;
    return lowered.tensors[0]->shape;
  }

  std::string NameOf(Dim dim) {
    for (size_t i = 0; i < model_.graph.inputs.size(); ++i) {
      const Shape dims = DimsOf(model_.graph.inputs[i]).value_or(Shape());
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (Same(dims[axis], dim)) return (*model_.graph.input_infos[i].shape)[axis].name;
      }
    }
    return "";
  }

  void Invent(Slot slot, DType dtype, const Extents& extents, Labels labels) {
    lowerer_.Forget(slot);
    frame_[slot] = {Tensor::OnDevice(dtype, extents, std::make_shared<NoMemory>()), Role::kData,
                    std::make_shared<const Labels>(std::move(labels))};
    known_.insert(slot);
  }

  void Assume(Slot slot, const ValueInfo& info) {
    if (!info.shape || info.is_sequence || info.is_optional || info.dtype == DType::kString) return;
    Extents extents;
    Labels labels;
    for (const DeclaredDim& dim : *info.shape) {
      extents.push_back(dim.size >= 0 ? dim.size : made_up_.size);
      labels.axes.push_back(dim.size >= 0 ? kFixed
                            : dim.name.empty()
                                ? NewLabel()
                                : named_.emplace(dim.name, NewLabel()).first->second);
    }
    try {
      Invent(slot, info.dtype, extents, std::move(labels));
      lowerer_.Get(slot);
    } catch (const Error&) {
      // The made-up sizes are past a limit.
      known_.erase(slot);
    }
  }

  bool TryLower(const SourceNode& node) {
    const auto are_known = [&](const std::vector<Slot>& slots) {
      return std::all_of(slots.begin(), slots.end(), [&](Slot slot) { return IsKnown(slot); });
    };
    if (!HasRowsThroughout(node) || !are_known(node.inputs) || !are_known(node.captures) ||
        (!node.is_first_stage && !are_known(node.staged))) {
      return false;
    }
    try {
      if (!lowerer_.TryLower(node)) return false;
      known_.insert(node.outputs.begin(), node.outputs.end());
      for (const Slot slot : node.outputs) {
        if (!node.is_first_stage || slot == kNoSlot) continue;
        // The second stage reads a count from one of these.
        const Value staged = lowerer_.Get(slot).tensors[0];
        Invent(slot, staged->dtype, Actuals(staged->shape), {});
        Tensor& count = frame_[slot].datum.tensor;
        if (count.size() == 1) count = NoBackend(made_up_.element).ToHost(count);
      }
      return true;
    } catch (const Error& error) {
      // Any other failure may come from the made-up sizes.
      if (error.kind() == ErrorKind::kUnsupported) {
        refused_.push_back({node.origin->name, node.origin->op_type, error.what()});
      }
      return false;
    }
  }

  void Walk(const SourceGraph& graph) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) Assume(graph.inputs[i], graph.input_infos[i]);
    std::unordered_map<Slot, const ValueInfo*> declared;
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      declared[graph.outputs[i]] = &graph.output_infos[i];
    }
    for (const SourceNode& node : graph.nodes) {
      if (TryLower(node)) continue;
      for (const SourceGraph* nested : NestedGraphs(node)) Walk(*nested);
      for (const Slot slot : node.outputs) {
        if (const auto info = declared.find(slot); info != declared.end()) {
          Assume(slot, *info->second);
        }
      }
    }
  }

  const SourceModel& model_;
  MadeUp made_up_;
  NoBackend backend_;
  Frame frame_;
  ir::Graph graph_;
  SignatureBuilder signature_;
  Lowerer lowerer_;
  // The slots that the lowerer has, or can read from the frame.
  std::unordered_set<Slot> known_;
  std::map<std::string, Label> named_;
  std::vector<UnsupportedNode> refused_;
};

// One answer alone cannot tell a fixed extent from one that follows the made-up size.
std::optional<DeclaredShape> Agreed(const std::vector<DeclaredShape>& answers) {
  if (answers.size() < 2) return std::nullopt;
  DeclaredShape agreed = answers[0];
  for (const DeclaredShape& answer : answers) {
    if (answer.size() != agreed.size()) return std::nullopt;
    for (size_t axis = 0; axis < agreed.size(); ++axis) {
      DeclaredDim& dim = agreed[axis];
      if (dim.size != answer[axis].size || dim.name != answer[axis].name) dim = {};
    }
  }
  return agreed;
}

bool IsUnnamed(const DeclaredDim& dim) { return dim.size < 0 && dim.name.empty(); }

bool IsIncomplete(const ValueInfo& info) {
  return !info.is_sequence &&
         (!info.shape || std::any_of(info.shape->begin(), info.shape->end(), IsUnnamed));
}

void Complete(ValueInfo& info, const DeclaredShape& inferred) {
  if (!info.shape) info.shape = inferred;
  if (info.shape->size() != inferred.size()) return;
  for (size_t axis = 0; axis < inferred.size(); ++axis) {
    if (IsUnnamed((*info.shape)[axis])) (*info.shape)[axis] = inferred[axis];
  }
}

}  // namespace

std::vector<UnsupportedNode> FindUnsupported(const Environment& environment) {
  std::vector<UnsupportedNode> nodes = environment.model.info.unsupported;
  std::set<std::pair<std::string, std::string>> listed;
  for (const MadeUp made_up : kTrials) {
    const Trial trial(environment, made_up);
    for (const UnsupportedNode& node : trial.refused()) {
      if (listed.emplace(node.name, node.op_type).second) nodes.push_back(node);
    }
  }
  return nodes;
}

std::vector<ValueInfo> InferOutputs(const Environment& environment) {
  std::vector<ValueInfo> outputs = environment.model.info.outputs;
  if (std::none_of(outputs.begin(), outputs.end(), IsIncomplete)) return outputs;
  std::vector<std::vector<DeclaredShape>> answers(outputs.size());
  for (const MadeUp made_up : kTrials) {
    Trial trial(environment, made_up);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (auto shape = trial.ShapeOf(environment.model.graph.outputs[i])) {
        answers[i].push_back(*std::move(shape));
      }
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto agreed = Agreed(answers[i])) Complete(outputs[i], *agreed);
  }
  return outputs;
}

}  // namespace onnxcl::interpreter
