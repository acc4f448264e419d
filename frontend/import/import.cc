#include "frontend/import/import.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "frontend/host_ops/scores.h"
#include "frontend/import/metadata.h"
#include "frontend/import/overrides.h"
#include "frontend/import/tensor_reader.h"
#include "frontend/import/value_info.h"
#include "frontend/import/wire.h"
#include "frontend/lower/op_table.h"

namespace onnxcl::frontend {
namespace {

using AttributeProtos = google::protobuf::RepeatedPtrField<pb::AttributeProto>;
using NodeProtos = google::protobuf::RepeatedPtrField<pb::NodeProto>;
using OpsetProtos = google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>;
using Opsets = std::map<std::string, int64_t>;

std::string DomainName(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets WithOpsets(Opsets opsets, const OpsetProtos& imports) {
  for (const auto& entry : imports) opsets[DomainName(entry.domain())] = entry.version();
  return opsets;
}

// 0 if the domain is not imported.
int OpsetOf(const std::string& domain, const Opsets& imported, const Limits& limits,
            std::vector<std::string>& warnings) {
  const auto found = imported.find(domain);
  // onnxruntime's tools often leave out this import, and the domain has only one version.
  if (found == imported.end()) return domain == kMicrosoftDomain ? 1 : 0;
  const int newest = NewestOpset(domain);
  if (found->second <= newest || newest == 0 || !limits.allow_newer_opsets) {
    return static_cast<int>(std::clamp<int64_t>(found->second, 0, INT32_MAX));
  }
  const std::string warning = absl::StrCat(
      "opset ", found->second, domain.empty() ? "" : " of domain ", domain, " runs as opset ",
      newest, "; an op that has changed since may give wrong values");
  if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  return newest;
}

// What the nodes of the model, or of one call of a function, are read with.
struct Call {
  Opsets opsets;
  std::vector<Attribute> attributes;
  std::string name_prefix;
};

struct Scope {
  const Call& call;
  const Scope* outer = nullptr;
  int depth = 0;
  std::unordered_map<std::string_view, Slot> slots;
};

Slot LookUp(const Scope& innermost, const std::string& name) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->slots.find(name); found != scope->slots.end()) {
      return found->second;
    }
  }
  Fail(ErrorKind::kInvalidModel, "'", name,
       "' is undefined: no input, initializer or node has that name");
}

class Importer {
 public:
  Importer(const pb::ModelProto& proto, TensorReader tensors, const Limits& limits)
      : proto_(proto), tensors_(std::move(tensors)), limits_(limits) {
    for (const pb::FunctionProto& function : proto.functions()) {
      functions_[{DomainName(function.domain()), function.name(), function.overload()}] = &function;
    }
  }

  SourceModel Import(const ModelOverrides& overrides) && {
    Call call{.opsets = WithOpsets({}, proto_.opset_import())};
    constexpr int kFirstIrVersionWithOpsets = 3;
    if (proto_.ir_version() < kFirstIrVersionWithOpsets) call.opsets.emplace("", 1);
    ModelInfo& info = model_.info;
    CountInlinedNodes(proto_.graph().node(), 0);
    Scope scope{.call = call};
    for (const auto& [name, tensor] : overrides.initializers) {
      SetConstant(Define(scope, name), tensor);
    }
    model_.graph = ReadGraph(proto_.graph(), scope);
    ONNXCL_REQUIRE(!model_.graph.outputs.empty(), "the model has no outputs");
    info.inputs = model_.graph.input_infos;
    info.outputs = model_.graph.output_infos;
    info.opsets.assign(call.opsets.begin(), call.opsets.end());
    info.producer = proto_.producer_name();
    if (!proto_.producer_version().empty()) info.producer += " " + proto_.producer_version();
    info.overridable = OverridableInputs(proto_);
    info.metadata = ReadMetadata(proto_);
    Schedule(model_, std::move(same_as_));
    ListUnsupportedOutputs(model_.graph, info.unsupported);
    FindIndexBounds(model_);
    return std::move(model_);
  }

 private:
  const pb::FunctionProto* FunctionOf(const pb::NodeProto& node) const {
    if (functions_.empty()) return nullptr;
    const auto found =
        functions_.find({DomainName(node.domain()), node.op_type(), node.overload()});
    return found == functions_.end() ? nullptr : found->second;
  }

  // Refuses functions that multiply into too many nodes before any is made.
  int64_t CountInlinedNodes(const NodeProtos& nodes, int depth) {
    CheckNesting(depth, limits_);
    if (const auto known = node_counts_.find(&nodes); known != node_counts_.end()) {
      return known->second;
    }
    int64_t count = nodes.size();
    for (const pb::NodeProto& node : nodes) {
      if (const auto* function = FunctionOf(node)) {
        count += CountInlinedNodes(function->node(), depth + 1);
        count += CountInlinedNodes(function->attribute_proto(), depth + 1);
      }
      count += CountInlinedNodes(node.attribute(), depth + 1);
      CheckNodeCount(count, limits_);
    }
    return node_counts_[&nodes] = count;
  }

  int64_t CountInlinedNodes(const AttributeProtos& attributes, int depth) {
    int64_t count = 0;
    for (const pb::AttributeProto& attribute : attributes) {
      if (attribute.has_g()) count += CountInlinedNodes(attribute.g().node(), depth);
    }
    return count;
  }

  Slot NewSlot(const std::string& name) {
    const auto slot = static_cast<Slot>(model_.values.size());
    model_.values.push_back({.name = name});
    same_as_.push_back(slot);
    return slot;
  }

  Slot Define(Scope& scope, const std::string& name) {
    const Slot slot = NewSlot(scope.call.name_prefix + name);
    ONNXCL_REQUIRE(scope.slots.emplace(name, slot).second, "'", name, "' is defined twice");
    return slot;
  }

  void SetConstant(Slot slot, Tensor tensor) {
    model_.info.weight_bytes += tensor.byte_size();
    model_.values[slot].constant = std::make_shared<Tensor>(std::move(tensor));
  }

  template <typename Proto>
  void ReadInitializer(const Proto& proto, const std::string& name, Scope& scope) {
    try {
      // Some exporters repeat an initializer; as in other runtimes, the last one counts.
      scope.slots.erase(name);
      SetConstant(Define(scope, name), tensors_.Read(proto));
    } catch (const Error& error) {
      throw error.WithContext("initializer '" + name + "'");
    }
  }

  ValueInfo ReadDeclaration(const pb::ValueInfoProto& proto, const char* role) {
    try {
      return ReadValueInfo(proto);
    } catch (const Error& error) {
      model_.info.unsupported.push_back({proto.name(), role, error.what()});
      return {.name = proto.name()};
    }
  }

  SourceGraph ReadGraph(const pb::GraphProto& proto, Scope& scope) {
    SourceGraph graph;
    for (const auto& tensor : proto.initializer()) ReadInitializer(tensor, tensor.name(), scope);
    for (const auto& tensor : proto.sparse_initializer()) {
      ReadInitializer(tensor, tensor.values().name(), scope);
    }
    for (const pb::ValueInfoProto& input : proto.input()) {
      const auto known = scope.slots.find(input.name());
      if (known != scope.slots.end() && model_.values[known->second].constant) continue;
      graph.inputs.push_back(Define(scope, input.name()));
      graph.input_infos.push_back(ReadDeclaration(input, "graph input"));
    }
    ReadNodes(proto.node(), scope, graph);
    for (const pb::ValueInfoProto& output : proto.output()) {
      graph.outputs.push_back(LookUp(scope, output.name()));
      const auto keys = map_keys_.find(graph.outputs.back());
      graph.output_infos.push_back(keys == map_keys_.end()
                                       ? ReadDeclaration(output, "graph output")
                                       : MapsAsMatrix(output.name(), keys->second));
    }
    return graph;
  }

  void ReadNodes(const NodeProtos& nodes, Scope& scope, SourceGraph& graph) {
    CheckNesting(scope.depth, limits_);
    // Outputs come first, as the nodes may be in any order.
    for (const pb::NodeProto& node : nodes) {
      for (const std::string& name : node.output()) {
        if (!name.empty()) Define(scope, name);
      }
    }
    for (const pb::NodeProto& node : nodes) {
      const bool use_output = node.name().empty() && !node.output().empty();
      const auto origin = std::make_shared<const ir::Origin>(ir::Origin{
          scope.call.name_prefix + (use_output ? node.output(0) : node.name()), node.op_type()});
      try {
        ReadNode(node, origin, scope, graph);
      } catch (const Error& error) {
        throw error.WithContext(ir::Describe({origin}));
      }
    }
  }

  void ReadNode(const pb::NodeProto& proto, std::shared_ptr<const ir::Origin> origin,
                const Scope& scope, SourceGraph& graph) {
    SourceNode node{.origin = std::move(origin), .limits = limits_};
    for (const std::string& name : proto.input()) {
      node.inputs.push_back(name.empty() ? kNoSlot : LookUp(scope, name));
    }
    for (const std::string& name : proto.output()) {
      node.outputs.push_back(name.empty() ? kNoSlot : LookUp(scope, name));
    }
    for (const auto& attribute : proto.attribute()) ReadAttribute(attribute, scope, node);
    if (const auto* function = FunctionOf(proto)) return Inline(*function, node, scope, graph);

    CheckNodeCount(++model_.info.node_count, limits_);
    model_.origins.push_back(node.origin);
    const std::string domain = DomainName(proto.domain());
    node.opset = OpsetOf(domain, scope.call.opsets, limits_, model_.info.warnings);
    if (std::string reason = ChooseRow(node, domain); !reason.empty()) {
      model_.info.unsupported.push_back({node.origin->name, proto.op_type(), std::move(reason)});
    }
    AddNode(std::move(node), graph);
  }

  void AddNode(SourceNode node, SourceGraph& graph) {
    if (node.row != nullptr && node.row->kind == OpRow::Kind::kImport) return Dissolve(node);
    if (node.row != nullptr && node.row->first_stage != nullptr) {
      SourceNode first = node;
      first.is_first_stage = true;
      for (int i = 0; i < node.row->staged_count; ++i) node.staged.push_back(NewSlot(""));
      first.outputs = node.staged;
      graph.nodes.push_back(std::move(first));
    }
    graph.nodes.push_back(std::move(node));
  }

  void Dissolve(const SourceNode& node) {
    ONNXCL_REQUIRE(node.outputs.size() == 1 && node.outputs[0] != kNoSlot, "needs one output");
    if (node.row->name == "Constant") return SetConstant(node.outputs[0], ConstantValue(node));
    ONNXCL_REQUIRE(node.inputs.size() == 1 && node.inputs[0] != kNoSlot, "needs one input");
    MakeAlias(node.outputs[0], node.inputs[0]);
    if (node.row->name == "ZipMap") map_keys_[node.outputs[0]] = ClassLabels(node);
  }

  void MakeAlias(Slot alias, Slot original) {
    ONNXCL_REQUIRE(alias != original, "the graph has a cycle");
    same_as_[alias] = original;
    if (map_keys_.contains(original)) map_keys_[alias] = map_keys_[original];
  }

  void Inline(const pb::FunctionProto& function, SourceNode& caller, const Scope& outer,
              SourceGraph& graph) {
    ONNXCL_REQUIRE(caller.inputs.size() <= function.input_size() &&
                       caller.outputs.size() <= function.output_size(),
                   "has more inputs or outputs than its function");
    for (const pb::AttributeProto& fallback : function.attribute_proto()) {
      if (!caller.Has(fallback.name())) ReadAttribute(fallback, outer, caller);
    }
    const Call call{.opsets = WithOpsets(outer.call.opsets, function.opset_import()),
                    .attributes = caller.attributes,
                    .name_prefix = caller.origin->name + "/"};
    Scope scope{.call = call, .depth = outer.depth + 1};
    for (int i = 0; i < function.input_size(); ++i) {
      scope.slots[function.input(i)] = i < caller.inputs.size() ? caller.inputs[i] : kNoSlot;
    }
    ReadNodes(function.node(), scope, graph);
    for (int i = 0; i < caller.outputs.size(); ++i) {
      if (caller.outputs[i] == kNoSlot) continue;
      const Slot result = LookUp(scope, function.output(i));
      ONNXCL_REQUIRE(result != kNoSlot, "returns an input that is left out");
      MakeAlias(caller.outputs[i], result);
    }
  }

  void ReadAttribute(const pb::AttributeProto& proto, const Scope& scope, SourceNode& node) {
    if (proto.ref_attr_name().empty()) {
      node.attributes.push_back({proto.name(), ReadAttributeValue(proto, scope)});
      return;
    }
    for (const Attribute& given : scope.call.attributes) {
      if (given.name != proto.ref_attr_name()) continue;
      ONNXCL_SUPPORTED(!std::holds_alternative<std::shared_ptr<SourceGraph>>(given.value),
                       "graphs as attributes of functions are not supported");
      node.attributes.push_back({proto.name(), given.value});
      return;
    }
  }

  // The oldest files do not state an attribute's type, so fields that are present count too.
  decltype(Attribute::value) ReadAttributeValue(const pb::AttributeProto& proto,
                                                const Scope& scope) {
    using Proto = pb::AttributeProto;
    const auto is = [&](Proto::AttributeType type, bool present) {
      return proto.type() == Proto::UNDEFINED ? present : proto.type() == type;
    };
    if (is(Proto::INT, proto.has_i())) return proto.i();
    if (is(Proto::FLOAT, proto.has_f())) return proto.f();
    if (is(Proto::STRING, proto.has_s())) return proto.s();
    if (is(Proto::TENSOR, proto.has_t())) return tensors_.Read(proto.t());
    if (is(Proto::SPARSE_TENSOR, false)) return tensors_.Read(proto.sparse_tensor());
    if (is(Proto::GRAPH, proto.has_g())) {
      Scope inner{.call = scope.call, .outer = &scope, .depth = scope.depth + 1};
      return std::make_shared<SourceGraph>(ReadGraph(proto.g(), inner));
    }
    if (is(Proto::FLOATS, !proto.floats().empty())) {
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    }
    if (is(Proto::STRINGS, !proto.strings().empty())) {
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    }
    if (is(Proto::INTS, true))
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    // No supported op reads the other kinds.
    return std::monostate();
  }

  const pb::ModelProto& proto_;
  TensorReader tensors_;
  const Limits& limits_;
  std::map<std::tuple<std::string, std::string, std::string>, const pb::FunctionProto*> functions_;
  std::unordered_map<const NodeProtos*, int64_t> node_counts_;
  SourceModel model_;
  std::vector<Slot> same_as_;
  // For the results of ZipMap.
  std::map<Slot, Tensor> map_keys_;
};

}  // namespace

SourceModel ImportModel(const ModelSource& source, const Limits& limits) {
  const Bytes bytes = source.bytes.data != nullptr ? source.bytes : MapFile(source.path);
  RefuseOtherFileKinds(bytes);
  pb::ModelProto proto;
  ParseModel(bytes, limits, proto);
  ApplyOverrides(source.overrides, proto);
  ExternalFiles external(source);
  return Importer(proto, TensorReader(bytes, external, limits), limits).Import(source.overrides);
}

}  // namespace onnxcl::frontend
