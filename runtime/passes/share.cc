// Computes repeated work once: masks rebuilt in every layer, or one tensor quantized twice.

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <unordered_map>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Value;

// Spells a node as numbers, equal only for nodes that give the same tensor.
class Speller {
 public:
  // Empty for kinds of node that models do not repeat.
  std::vector<int64_t> Spell(const ir::Node& node) {
    words_ = {static_cast<int64_t>(node.op.index()), static_cast<int64_t>(node.dtype)};
    AddList(node.shape);
    AddList(node.inputs);
    if (!AddAttributes(node)) return {};
    return std::move(words_);
  }

 private:
  void Add(int64_t word) { words_.push_back(word); }
  void Add(int word) { words_.push_back(word); }
  void Add(Value value) { Add(value->id); }

  void Add(Dim dim) {
    Add(dim.actual());
    if (dim.is_constant()) return Add(-1);
    std::vector<Dim>& alike = dims_by_value_[dim.actual()];
    const auto found = std::ranges::find_if(alike, [&](Dim other) { return Same(dim, other); });
    Add(static_cast<int64_t>(found - alike.begin()));
    if (found == alike.end()) alike.push_back(dim);
  }

  template <typename T>
  void AddList(const std::vector<T>& items) {
    Add(static_cast<int64_t>(items.size()));
    for (const T& item : items) Add(item);
  }

  void AddFormula(const ir::Expr& formula) {
    std::unordered_map<const ir::ExprNode*, int> numbers;
    for (const ir::ExprNode* part : ir::PostOrder(formula)) {
      numbers.emplace(part, static_cast<int>(numbers.size()));
      Add(static_cast<int>(part->op));
      Add(static_cast<int>(part->dtype));
      Add(part->index);
      Add(std::bit_cast<int64_t>(part->real));
      Add(part->integer);
      Add(part->size);
      for (const ir::Expr& operand : part->operands) Add(numbers[operand.get()]);
    }
  }

  // Larger tensors are known by their address, which avoids reading weights.
  bool AddTensor(const Tensor& tensor) {
    if (tensor.dtype() == DType::kString || tensor.on_device()) return false;
    Add(tensor.size() == 1 ? static_cast<int64_t>(tensor.GetBits(0))
                           : static_cast<int64_t>(reinterpret_cast<intptr_t>(tensor.data())));
    return true;
  }

  void AddQuantization(const ir::Quantization& how) {
    Add(how.axis);
    Add(how.block);
  }

  bool AddAttributes(const ir::Node& node) {
    if (const auto* constant = node.As<ir::ConstantOp>()) return AddTensor(constant->tensor);
    if (const auto* map = node.As<ir::MapOp>()) {
      AddFormula(map->expr);
    } else if (const auto* transpose = node.As<ir::TransposeOp>()) {
      AddList(transpose->permutation);
    } else if (const auto* slice = node.As<ir::SliceOp>()) {
      AddList(slice->starts);
      AddList(slice->steps);
    } else if (const auto* reduce = node.As<ir::ReduceOp>()) {
      Add(static_cast<int>(reduce->combine));
      Add(static_cast<int>(reduce->gives));
      AddList(reduce->axes);
    } else if (const auto* quantize = node.As<ir::QuantizeOp>()) {
      AddQuantization(*quantize);
    } else if (const auto* dequantize = node.As<ir::DequantizeOp>()) {
      AddQuantization(*dequantize);
    } else {
      return node.Is<ir::ReshapeOp>() || node.Is<ir::BroadcastOp>();
    }
    return true;
  }

  std::vector<int64_t> words_;
  std::unordered_map<int64_t, std::vector<Dim>> dims_by_value_;
};

// Builds each concatenation on the longest earlier one that it starts with, so that a list which
// grows layer by layer is one buffer and not a copy of every part each time.
class ConcatPrefixes {
 public:
  Value Share(ir::Builder& builder, Value node) {
    const int axis = node->As<ir::ConcatOp>()->axis;
    std::vector<Value> parts;
    Prefix* prefix = nullptr;
    for (Value part : node->inputs) {
      prefix = &prefixes_[{prefix, axis, part->id}];
      parts.push_back(part);
      if (prefix->concat != nullptr) parts = {prefix->concat};
    }
    if (prefix == nullptr) return nullptr;
    prefix->concat = parts.size() == node->inputs.size() ? node : builder.Concat(parts, axis);
    return prefix->concat;
  }

 private:
  struct Prefix {
    Value concat = nullptr;
  };

  // By the prefix without its last part, the axis, and that part.
  std::map<std::tuple<const Prefix*, int, int>, Prefix> prefixes_;
};

}  // namespace

void ShareDuplicates(ir::Graph& graph) {
  Speller speller;
  ConcatPrefixes prefixes;
  std::unordered_map<std::string, Value> first;
  ir::Rewrite(graph, [&](ir::Builder& builder, Value node) -> Value {
    if (node->Is<ir::ConcatOp>()) return prefixes.Share(builder, node);
    const std::vector<int64_t> words = speller.Spell(*node);
    if (words.empty()) return nullptr;
    std::string key(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t));
    return first.try_emplace(std::move(key), node).first->second;
  });
}

}  // namespace onnxcl::passes
