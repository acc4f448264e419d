#include "runtime/ir/verify.h"

#include <algorithm>
#include <vector>

#include "runtime/base/error.h"

namespace onnxcl::ir {
namespace {

void Require(bool holds, const char* fault) {
  if (!holds) Fail(ErrorKind::kInternal, fault);
}

bool Broadcasts(Span<Dim> from, Span<Dim> to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](Dim a, Dim b) { return a.actual() == 1 || a.actual() == b.actual(); });
}

// What one primitive asks of its own operands. A new primitive does not compile without a rule.
class OperandRules {
 public:
  explicit OperandRules(const Node& node) : node_(node) {}

  void operator()(const InputOp&) const { HasExactly(0); }
  void operator()(const ConstantOp& op) const {
    HasExactly(0);
    Require(op.tensor.dtype() == node_.dtype && op.tensor.extents() == Actuals(node_.shape),
            "its tensor has another type or shape");
  }
  void operator()(const MapOp& op) const { Require(!op.expr.empty(), "it has no formula"); }

  void operator()(const ReshapeOp&) const {
    IsView();
    Require(input(0).size().actual() == node_.size().actual(), "it changes the element count");
  }
  void operator()(const BroadcastOp&) const {
    IsView();
    Require(Broadcasts(input(0).shape, node_.shape), "its operand does not broadcast to it");
  }
  void operator()(const ReinterpretOp&) const {
    HasExactly(1);
    Require(Bits(input(0).dtype) == Bits(node_.dtype), "it changes the width");
    HasShapeOf(input(0).shape);
  }
  void operator()(const TransposeOp& op) const {
    IsView();
    Shape shape;
    for (const int axis : op.permutation) shape.push_back(input(0).shape.at(axis));
    Require(shape.size() == input(0).shape.size(), "it changes the rank");
    HasShapeOf(shape);
  }
  void operator()(const SliceOp& op) const {
    IsView();
    for (int axis = 0; axis < node_.rank(); ++axis) {
      const int64_t first = op.starts.at(axis).actual();
      const int64_t last = first + (node_.shape[axis].actual() - 1) * op.steps.at(axis);
      Require(
          std::min(first, last) >= 0 && std::max(first, last) < input(0).shape.at(axis).actual(),
          "it leaves its operand");
    }
  }
  void operator()(const ConcatOp& op) const {
    Extents joined = Actuals(node_.shape);
    int64_t length = 0;
    for (const Node* part : node_.inputs) {
      length += joined.at(op.axis) = part->shape.at(op.axis).actual();
      Require(part->dtype == node_.dtype && Actuals(part->shape) == joined, "a part does not fit");
    }
    Require(length == node_.shape.at(op.axis).actual(), "its parts do not add up");
  }
  void operator()(const AppendOp& op) const {
    Require(!node_.prologue.empty() && node_.epilogue.empty(), "its formula must be a prologue");
    Shape shape = node_.domain;
    shape.at(op.axis) = node_.shape.at(op.axis);
    HasShapeOf(shape);
    Require(!op.has_past || input(0).Is<InputOp>(), "its past is no input of the graph");
    Require(!op.has_starts || input(op.operand_count() - 1).dtype == DType::kInt32,
            "its starts are not int32");
  }
  void operator()(const ScatterOp&) const {
    HasExactly(3);
    HasShapeOf(input(0).shape);
    Require(input(1).dtype == DType::kInt32 && Actuals(input(1).shape) == Actuals(input(2).shape),
            "its positions do not fit its updates");
  }

  void operator()(const ReduceOp& op) const {
    Shape shape = Rows();
    for (const int axis : op.axes) shape.at(axis) = 1;
    HasShapeOf(shape);
  }
  void operator()(const SoftmaxOp&) const { HasShapeOf(Rows()); }
  void operator()(const NormOp&) const { HasShapeOf(Rows()); }
  void operator()(const PrefixOp&) const {
    HasExactly(1);
    HasShapeOf(input(0).shape);
  }
  void operator()(const SortOp& op) const {
    HasExactly(1);
    Require(node_.shape.at(op.axis).actual() <= input(0).shape.at(op.axis).actual(),
            "it takes more elements than there are");
  }

  void operator()(const MatMulOp& op) const {
    Require(Columns(input(0)) == Lines(input(1)) && Lines(input(0)) == Lines(node_) &&
                Columns(input(1)) == Columns(node_),
            "its matrices do not fit");
    if (op.form == MatMulOp::Form::kPlain) return MultipliesAlike(2);
    Require(node_.inputs.size() >= 4, "it lacks its quantization parameters");
  }
  void operator()(const ConvOp& op) const {
    SlidesWindow(op.window);
    const Shape& weights = input(1).shape;
    const int64_t across = weights.at(1).actual() * op.groups;
    Require(input(0).shape[1].actual() == (op.transposed ? weights[0].actual() : across) &&
                node_.shape[1].actual() == (op.transposed ? across : weights[0].actual()),
            "its channels do not fit its weights");
    if (!op.integer) MultipliesAlike(2);
  }
  void operator()(const PoolOp& op) const { SlidesWindow(op.window); }
  void operator()(const AttentionOp& op) const {
    Require(Columns(input(0)) == Lines(input(1)) && Columns(input(1)) == Lines(input(2)) &&
                Lines(input(0)) == Lines(node_) && Columns(input(2)) == Columns(node_),
            "its matrices do not fit");
    MultipliesAlike(3);
    Shape for_each_query = node_.shape;
    for_each_query.back() = 2;
    Require(!op.has_range || (input(3).dtype == DType::kInt32 && Columns(input(3)) == 2 &&
                              Broadcasts(input(3).shape, for_each_query)),
            "its range does not fit");
    for_each_query.back() = 1;
    Require(!op.has_sink || Broadcasts(input(op.operand_count() - 1).shape, for_each_query),
            "its sink does not fit");
  }
  void operator()(const RecurrentOp&) const { HasExactly(6); }
  void operator()(const GroupedMatMulOp& op) const {
    HasExactly(op.block > 0 ? 5 : 3);
    Require(Columns(input(0)) * op.bits == Columns(input(1)) * 8 &&
                Lines(input(0)) == Lines(node_) && Lines(input(1)) == Columns(node_),
            "its matrices do not fit");
  }
  void operator()(const LinearAttentionOp&) const {
    HasExactly(6);
    Require(Columns(input(0)) == Lines(input(3)) && Columns(input(2)) == Columns(node_),
            "its heads do not fit its state");
  }
  void operator()(const Quantization&) const {
    HasExactly(3);
    HasShapeOf(input(0).shape);
  }

 private:
  static int64_t Lines(const Node& matrix) { return matrix.shape.at(matrix.rank() - 2).actual(); }
  static int64_t Columns(const Node& matrix) { return matrix.shape.at(matrix.rank() - 1).actual(); }

  const Node& input(size_t index) const { return *node_.inputs.at(index); }
  const Shape& Rows() const { return node_.prologue.empty() ? input(0).shape : node_.domain; }

  void HasExactly(size_t operands) const {
    Require(node_.inputs.size() == operands, "it has the wrong number of operands");
    Require(node_.prologue.empty() && node_.epilogue.empty(), "it cannot take a fused formula");
  }
  void HasShapeOf(const Shape& shape) const {
    Require(Actuals(shape) == Actuals(node_.shape), "its shape does not follow from its operand's");
  }
  void IsView() const {
    HasExactly(1);
    Require(input(0).dtype == node_.dtype, "a view changes the type");
  }
  void MultipliesAlike(size_t factors) const {
    for (size_t i = 1; i < factors; ++i) {
      Require(input(i).dtype == input(0).dtype, "its factors differ in type");
    }
  }
  void SlidesWindow(const Window& window) const {
    Require(node_.rank() == input(0).rank() && window.size.size() + 2 == node_.shape.size(),
            "its window does not fit its rank");
  }

  const Node& node_;
};

enum class ResultUse { kForbidden, kRequired };

void VerifyFormula(const Node& node, const Expr& formula, const Shape& domain, ResultUse use) {
  if (formula.empty()) return;
  Require(Contains(formula, ExprOp::kResult) == (use == ResultUse::kRequired),
          "a formula lacks its primitive's result, or has one where there is none");
  for (const ExprNode* part : PostOrder(formula)) {
    if (part->op == ExprOp::kCoordinate) {
      Require(part->index >= 0 && part->index < std::ssize(domain), "a formula names no axis");
    }
    if (part->op != ExprOp::kRead && part->op != ExprOp::kFetch) continue;
    Require(part->source == nullptr && part->index >= 0 && part->index < std::ssize(node.inputs),
            "a formula reads something that is not among its inputs");
    const Node& source = *node.inputs[part->index];
    Require(part->dtype == ComputeType(source.dtype), "a formula reads an input as another type");
    Require(part->op == ExprOp::kRead ? Broadcasts(source.shape, domain)
                                      : part->operands.size() == source.shape.size(),
            "a formula reads an input whose shape does not fit");
  }
}

void VerifyNode(const Graph& graph, const Node& node, const std::vector<bool>& is_defined) {
  for (const Node* input : node.inputs) {
    Require(is_defined[input->id], "it depends on itself");
    Require(input->is_constant || !node.is_constant, "a constant reads what is not one");
    Require(!input->empty(), "it reads an empty tensor");
  }
  for (const Dim extent : node.shape) {
    Require(extent.actual() >= (extent.is_constant() ? 0 : 2), "an extent is too small");
  }
  if (const auto* input = node.As<InputOp>()) {
    Require(graph.inputs.at(input->index) == &node, "it is not that input of the graph");
  }
  std::visit(OperandRules(node), node.op);
  if (const auto* map = node.As<MapOp>()) {
    VerifyFormula(node, map->expr, node.shape, ResultUse::kForbidden);
  }
  VerifyFormula(node, node.prologue, node.domain,
                node.Is<AttentionOp>() ? ResultUse::kRequired : ResultUse::kForbidden);
  VerifyFormula(node, node.epilogue, node.shape, ResultUse::kRequired);
}

}  // namespace

void Verify(Graph& graph) {
  std::vector<bool> is_defined(graph.node_count());
  for (const Node* node : graph.Schedule()) {
    try {
      VerifyNode(graph, *node, is_defined);
    } catch (const std::exception& fault) {
      // Also std::out_of_range, for an operand or an axis that is not there.
      Fail(ErrorKind::kInternal, "invalid IR: %", node->id, " (", Name(node->op), ", from ",
           Describe(node->origins), "): ", fault.what());
    }
    is_defined[node->id] = true;
  }
}

}  // namespace onnxcl::ir
