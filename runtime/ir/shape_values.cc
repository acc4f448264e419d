#include "runtime/ir/shape_values.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/ir/symbolic_expr.h"

namespace onnxcl::ir {
namespace {

// Past these, a value is data rather than a shape, and the device computes it.
constexpr int64_t kMostSymbolicElements = 256;
constexpr int64_t kMostFoldedElements = 1 << 16;

using Elements = std::vector<Dim>;

Extents CoordinatesOf(int64_t position, const Extents& extents) {
  Extents coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    coordinates[axis] = position % extents[axis];
    position /= extents[axis];
  }
  return coordinates;
}

// A node with its symbols replaced by their values, which are guarded.
Node WithPinnedSizes(const Node& original) {
  Node node = original;
  const auto pin = [](std::vector<Dim>& dims) { dims = ToShape(Pin(dims)); };
  pin(node.shape);
  if (auto* slice = std::get_if<SliceOp>(&node.op)) pin(slice->starts);
  if (auto* map = std::get_if<MapOp>(&node.op)) {
    map->expr = Transform(map->expr, [](const Expr& x) {
      return x->op == ExprOp::kSize ? IntConstant(x.dtype(), x->size.Pin()) : Expr();
    });
  }
  return node;
}

Tensor EvaluatePinned(const Graph& graph, const Node& original, Span<Tensor> operands) {
  Node node = WithPinnedSizes(original);
  std::vector<Node> inputs;
  inputs.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    node.inputs[i] = &inputs.emplace_back(Node{.op = ConstantOp{operands[i]},
                                               .dtype = operands[i].dtype(),
                                               .shape = ToShape(operands[i].extents())});
  }
  return graph.evaluator()(node, operands, {});
}

// Moves elements by running the primitive on their positions.
Elements Rearrange(const Graph& graph, const Node& node, const std::vector<Elements>& operands) {
  Elements all;
  std::vector<Tensor> positions;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::vector<int64_t> numbers(operands[i].size());
    std::iota(numbers.begin(), numbers.end(), static_cast<int64_t>(all.size()));
    positions.push_back(Tensor::FromInts(DType::kInt64, Pin(node.inputs[i]->shape), numbers));
    all.insert(all.end(), operands[i].begin(), operands[i].end());
  }
  Node moved = node;
  moved.dtype = DType::kInt64;
  Elements result;
  for (const int64_t from : EvaluatePinned(graph, moved, positions).ToInts()) {
    result.push_back(all[from]);
  }
  return result;
}

std::optional<Elements> ReduceWhole(const Node& node, const Elements& elements) {
  const ReduceOp& reduce = *node.As<ReduceOp>();
  if (!Same(node.size(), 1) || reduce.gives != ReduceOp::Gives::kValue) return std::nullopt;
  switch (reduce.combine) {
    case Combine::kMin:
      return Elements{*std::min_element(elements.begin(), elements.end())};
    case Combine::kMax:
      return Elements{*std::max_element(elements.begin(), elements.end())};
    default:
      if (node.dtype != DType::kInt64) return std::nullopt;
      return Elements{reduce.combine == Combine::kProduct
                          ? Product(elements)
                          : std::accumulate(elements.begin(), elements.end(), Dim(0))};
  }
}

bool IsWhole(const Tensor& tensor) {
  for (int64_t i = 0; IsFloat(tensor.dtype()) && i < tensor.size(); ++i) {
    if (tensor.GetDouble(i) != static_cast<double>(tensor.GetInt(i))) return false;
  }
  return tensor.dtype() != DType::kString;
}

// Fills in `known` for `root`, without recursion, as a model's chain may be of any length.
// step(value, missing) gives a value's result, or sets `missing` to an input that it needs first.
template <typename Result, typename Step>
const Result& Resolve(Value root, std::unordered_map<Value, Result>& known, const Step& step) {
  for (std::vector<Value> pending = {root}; !known.contains(root);) {
    Value missing = nullptr;
    Result result = step(pending.back(), missing);
    if (missing != nullptr) {
      pending.push_back(missing);
    } else {
      known.emplace(pending.back(), std::move(result));
      pending.pop_back();
    }
  }
  return known.at(root);
}

}  // namespace

std::optional<Elements> ShapeValues::SymbolicStep(Value value, Value& missing) {
  if (value->empty()) return Elements();
  if (!IsStatic(value->shape) || value->size() > kMostSymbolicElements) return std::nullopt;
  const auto elements_of = [&](Value input) -> const Elements* {
    const auto known = symbolic_.find(input);
    if (known == symbolic_.end()) missing = input;
    return known != symbolic_.end() && known->second ? &*known->second : nullptr;
  };
  if (const auto* constant = value->As<ConstantOp>()) {
    if (IsWhole(constant->tensor)) return ToShape(constant->tensor.ToInts());
  } else if (value->Is<InputOp>()) {
    if (IsInteger(value->dtype) || value->dtype == DType::kBool) return inputs_.symbols(value);
  } else if (value->Is<MapOp>()) {
    const auto read = [&](Value input, int64_t position) {
      const Elements* elements = elements_of(input);
      return elements != nullptr ? std::optional((*elements)[position]) : std::nullopt;
    };
    Elements elements;
    for (int64_t i = 0; i < value->size().hint(); ++i) {
      const auto element =
          EvaluateSymbolically(*value, CoordinatesOf(i, Hints(value->shape)), read);
      if (!element) return std::nullopt;
      elements.push_back(*element);
    }
    return elements;
  } else if ((value->is_view() && !value->Is<ReinterpretOp>()) || value->Is<ConcatOp>() ||
             value->Is<ReduceOp>()) {
    std::vector<Elements> operands;
    for (Value input : value->inputs) {
      const Elements* elements = elements_of(input);
      if (elements == nullptr) return std::nullopt;
      operands.push_back(*elements);
    }
    if (value->Is<ReduceOp>()) return ReduceWhole(*value, operands[0]);
    return Rearrange(graph_, *value, operands);
  }
  return std::nullopt;
}

const std::optional<Elements>& ShapeValues::Symbolic(Value root) {
  return Resolve(root, symbolic_,
                 [this](Value value, Value& missing) { return SymbolicStep(value, missing); });
}

bool ShapeValues::IsFoldable(Value root) {
  return Resolve(root, foldable_, [this](Value value, Value& missing) {
    if (value->Is<ConstantOp>()) return true;
    if (value->Is<InputOp>() || value->Is<ConvOp>() || value->Is<PoolOp>()) return false;
    return value->size() <= kMostFoldedElements &&
           std::ranges::all_of(value->inputs, [&](Value input) {
             if (!foldable_.contains(input)) missing = input;
             return missing == nullptr && foldable_[input];
           });
  });
}

Tensor ShapeValues::Fold(Value root) {
  return Resolve(root, folded_, [this](Value value, Value& missing) {
    if (const auto* constant = value->As<ConstantOp>()) return constant->tensor;
    if (value->Is<InputOp>()) return inputs_.pinned(value);
    std::vector<Tensor> operands;
    for (Value input : value->inputs) {
      if (!folded_.contains(input)) missing = input;
      if (missing != nullptr) return Tensor();
      operands.push_back(folded_[input]);
    }
    return EvaluatePinned(graph_, *value, operands);
  });
}

// An input is pinned only when it is itself the answer. Anything computed from it may be data that
// differs in every run, and would be compiled anew each time.
bool ShapeValues::CanFold(Value value) {
  Value source = value;
  while (source->is_view()) source = source->inputs[0];
  return (source->Is<InputOp>() && source->size() <= kMostFoldedElements) || IsFoldable(value);
}

std::optional<Elements> ShapeValues::Dims(Value value) {
  if (const std::optional<Elements>& elements = Symbolic(value)) return elements;
  if (!CanFold(value)) return std::nullopt;
  return ToShape(Fold(value).ToInts());
}

std::optional<Tensor> ShapeValues::Pinned(Value value) {
  if (value->empty()) return Tensor(value->dtype, Pin(value->shape));
  if (CanFold(value)) return Fold(value);
  const std::optional<Elements>& elements = Symbolic(value);
  if (!elements) return std::nullopt;
  return Tensor::FromInts(value->dtype, Pin(value->shape), Pin(*elements));
}

}  // namespace onnxcl::ir
