#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

// A letter, or for the axes under an ellipsis a negative number, -1 being the last.
using Label = int;
using Labels = std::vector<Label>;

struct Term {
  Value value;
  Labels labels;
};

bool Has(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

int PlaceOf(const Labels& labels, Label label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

Labels Join(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// In `text`, an ellipsis has become one '*'.
Labels ParseLabels(const std::string& text, int ellipsis_rank) {
  ONNXCL_REQUIRE(std::ranges::count(text, '*') <= 1, "a term has two ellipses");
  Labels labels;
  for (const char letter : text) {
    if (letter == '*') {
      labels = Join(labels, AxisRange(-ellipsis_rank, 0));
    } else {
      ONNXCL_REQUIRE(absl::ascii_isalpha(letter), "the equation is malformed");
      labels.push_back(static_cast<unsigned char>(letter));
    }
  }
  return labels;
}

class Contraction {
 public:
  Contraction(Builder& builder, const std::string& equation, Span<Value> operands)
      : builder_(builder) {
    const std::vector<std::string> sides =
        absl::StrSplit(absl::StrReplaceAll(equation, {{" ", ""}, {"...", "*"}}), "->");
    const std::vector<std::string> texts = absl::StrSplit(sides[0], ',');
    ONNXCL_REQUIRE(sides.size() <= 2 && texts.size() == operands.size(), "the equation '", equation,
                   "' does not fit ", operands.size(), " inputs");
    std::map<Label, int> counts;
    for (size_t i = 0; i < texts.size(); ++i) {
      const int rank = operands[i]->rank();
      const Labels labels =
          ParseLabels(texts[i], std::max(0, rank + 1 - static_cast<int>(texts[i].size())));
      RequireRank(operands[i], static_cast<int>(labels.size()), "an input");
      for (const Label label : labels) ++counts[label];
      terms_.push_back({operands[i], labels});
      NoteExtents(terms_.back());
    }
    ReadOutput(sides, counts);
  }

  Value Run() {
    for (Term& term : terms_) term = TakeDiagonals(DropBroadcastAxes(term));
    Term result = terms_[0];
    for (size_t next = 1; next < terms_.size(); ++next) {
      Labels needed = output_;
      for (size_t later = next + 1; later < terms_.size(); ++later) {
        needed = Join(needed, terms_[later].labels);
      }
      const Term left = SumOthers(result, Join(needed, terms_[next].labels));
      result = Multiply(left, SumOthers(terms_[next], Join(needed, left.labels)), needed);
    }
    return Arrange(SumOthers(result, output_), output_, ShapeOf(output_));
  }

 private:
  void NoteExtents(const Term& term) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      Dim& extent = extents_.try_emplace(term.labels[axis], 1).first->second;
      extent = ir::BroadcastShapes({extent}, {term.value->shape[axis]})[0];
    }
  }

  void ReadOutput(const std::vector<std::string>& sides, const std::map<Label, int>& counts) {
    if (sides.size() == 1) {
      for (const auto& [label, count] : counts) {
        if (label < 0 || count == 1) output_.push_back(label);
      }
      return;
    }
    output_ = ParseLabels(sides[1], counts.empty() ? 0 : std::max(0, -counts.begin()->first));
    for (const Label label : output_) {
      ONNXCL_REQUIRE(counts.contains(label) && std::ranges::count(output_, label) == 1,
                     "an output label is repeated, or is in no input");
    }
  }

  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const Label label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  Term DropBroadcastAxes(const Term& term) {
    Labels labels;
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      const Label label = term.labels[axis];
      if (term.value->shape[axis] == extents_.at(label)) labels.push_back(label);
    }
    return {builder_.Reshape(term.value, ShapeOf(labels)), labels};
  }

  Term TakeDiagonals(const Term& term) {
    Labels distinct;
    std::vector<Expr> source;
    for (const Label label : term.labels) {
      if (!Has(distinct, label)) distinct.push_back(label);
      source.push_back(ir::Coordinate(PlaceOf(distinct, label)));
    }
    if (distinct == term.labels) return term;
    return {builder_.Map(term.value->dtype, ShapeOf(distinct), ir::Fetch(term.value, source)),
            distinct};
  }

  Term SumOthers(const Term& term, const Labels& needed) {
    Labels kept;
    std::vector<int> axes;
    for (const Label label : term.labels) {
      if (Has(needed, label)) {
        kept.push_back(label);
      } else {
        axes.push_back(PlaceOf(term.labels, label));
      }
    }
    if (axes.empty()) return term;
    const Value sums = builder_.Reduce(term.value, ir::Combine::kSum, axes);
    return {DropAxes(builder_, sums, axes), kept};
  }

  Value Arrange(const Term& term, const Labels& order, Shape shape) {
    std::vector<int> permutation;
    for (const Label label : order) permutation.push_back(PlaceOf(term.labels, label));
    return builder_.Reshape(builder_.Transpose(term.value, permutation), std::move(shape));
  }

  Term Multiply(const Term& a, const Term& b, const Labels& needed) {
    Labels batch;
    Labels rows;
    Labels inner;
    Labels columns;
    for (const Label label : a.labels) {
      (!Has(b.labels, label) ? rows : Has(needed, label) ? batch : inner).push_back(label);
    }
    for (const Label label : b.labels) {
      if (!Has(a.labels, label)) columns.push_back(label);
    }
    const auto as_matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      Shape shape = ShapeOf(batch);
      shape.push_back(Product(ShapeOf(down)));
      shape.push_back(Product(ShapeOf(across)));
      return Arrange(term, Join(Join(batch, down), across), shape);
    };
    const Value left = as_matrices(a, rows, inner);
    const Value right = as_matrices(b, inner, columns);
    const Value product = inner.empty() ? builder_.Map(left->dtype, Read(left) * Read(right))
                                        : builder_.MatMul(left, right);
    const Labels labels = Join(Join(batch, rows), columns);
    return {builder_.Reshape(product, ShapeOf(labels)), labels};
  }

  Builder& builder_;
  std::vector<Term> terms_;
  std::map<Label, Dim> extents_;
  Labels output_;
};

void LowerEinsum(LoweringContext& context) {
  Builder& builder = context.builder;
  const DType dtype = context.input(0)->dtype;
  std::vector<Value> operands = context.inputs();
  if (IsInteger(dtype) && Bits(dtype) < 32) {
    for (Value& operand : operands) operand = builder.Cast(operand, DType::kInt32);
  }
  Contraction contraction(builder, context.node.String("equation"), operands);
  context.Output(builder.Cast(contraction.Run(), dtype));
}

}  // namespace

OpRows EinsumOps() { return {Device("Einsum", 12, LowerEinsum, "equation").Inputs(kAnyNumber)}; }

}  // namespace onnxcl::frontend
