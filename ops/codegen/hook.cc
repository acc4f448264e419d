#include "ops/codegen/hook.h"

#include <map>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "ops/codegen/address.h"
#include "ops/codegen/approximations.h"
#include "ops/codegen/c_text.h"
#include "ops/codegen/exact_division.h"
#include "ops/codegen/index_space.h"
#include "runtime/base/error.h"
#include "runtime/planner/operand.h"

namespace onnxcl::ops {
namespace {

using absl::StrAppend;
using absl::StrCat;
using ir::ExprNode;
using ir::ExprOp;
using std::string;

constexpr int kOutput = -1;

// A variable in generated code. One that is the same in all lanes stays a scalar.
struct Variable {
  string name;
  bool varies = false;
};

// The type in which a hook holds values of `dtype`.
string HeldType(const Access& access, DType dtype, int width) {
  return access.in_half && IsFloat(dtype) ? HalfType(width) : ValueType(dtype, width);
}

// Writes a formula as statements, for scalars and for vectors, which share the kernel's arguments.
class BodyWriter {
 public:
  BodyWriter(Kernel& kernel, const Formula& formula, const Operand* output, const Access& access)
      : kernel_(kernel),
        formula_(formula),
        output_(output),
        access_(access),
        two_ulp_divisions_(
            TwoUlpDivisions(formula.expr, output != nullptr && output->dtype == DType::kFloat16)),
        coarse_erfs_(CoarseErfs(formula.expr)) {
    if (!kernel.environment().has_exact_division) {
      corrected_divisions_ =
          DecisiveDivisions(formula.expr, kernel.environment().is_result_decisive);
    }
    const IndexSpace space(formula, output, access.domain);
    for (const Axes& group : access.groups) groups_.push_back(space.Merge(group));
  }

  // A vector must not run from the end of one axis into the next.
  bool CanVectorize() const {
    const std::vector<Run>& last = groups_.back();
    return last.size() == 1 ||
           (last.size() > 1 && access_.whole && last.back().extent.IsMultipleOf(access_.width));
  }

  string Write(int width) {
    Begin(width);
    for (const ExprNode* node : ir::PostOrder(formula_.expr)) variables_[node] = Compute(*node);
    const string value = Widened(formula_.expr);
    if (output_ == nullptr) return StrCat(text_, "  return ", value, ";\n");
    const string pointer = Pointer(kOutput);
    const Address to = AddressOf(kOutput, *output_);
    const DType dtype = output_->dtype;
    StrAppend(&text_, "  const ", HeldType(access_, dtype, width), " stored = ", value, ";\n");
    if (width == 1 || to.IsVector(dtype)) {
      return StrCat(text_, "  ", Stored(dtype, pointer, to.Index(), "stored", width, to.aligned),
                    ";\n");
    }
    for (int lane = 0; lane < width; ++lane) {
      const string index = to.LaneIndex(to.Index(), lane);
      StrAppend(&text_, "  ", Stored(dtype, pointer, index, Lane("stored", lane, width), 1, false),
                ";\n");
    }
    return text_;
  }

  string WriteOffset() {
    Begin(1);
    const Address address = AddressOf(kOutput, *output_);
    return StrCat(text_, "  return ", address.Index(), ";\n");
  }

 private:
  // Splits each group's index into a coordinate c<axis> for each of its runs.
  void Begin(int width) {
    width_ = width;
    text_.clear();
    variables_.clear();
    vector_axis_ = width > 1 ? groups_.back().back().inner() : -1;
    for (size_t g = 0; g < groups_.size(); ++g) {
      string rest = StrCat("i", g);
      for (size_t r = groups_[g].size(); r-- > 0;) {
        const Run& run = groups_[g][r];
        if (r == 0) {
          StrAppend(&text_, "  const int c", run.inner(), " = ", rest, ";\n");
          break;
        }
        const string extent = Argument(StrCat("extent", run.inner()), "n", [&](const string& name) {
          kernel_.Divisor(name, run.extent);
        });
        absl::SubstituteAndAppend(
            &text_, "  const int q$0 = QUOTIENT($1, $2);\n  const int c$0 = $1 - q$0 * $2;\n",
            run.inner(), rest, extent);
        rest = StrCat("q", run.inner());
      }
    }
  }

  template <typename Declare>
  string Argument(const string& key, const char* prefix, const Declare& declare) {
    string& name = arguments_[key];
    if (name.empty()) declare(name = kernel_.NewName(prefix));
    return name;
  }

  IntText NumberOf(const string& key, Dim value) {
    if (Same(value, 0)) return {};
    if (Same(value, 1)) return {IntText::Kind::kOne, "1"};
    return {IntText::Kind::kUnknown,
            Argument(key, "s", [&](const string& name) { kernel_.Int(name, value); })};
  }

  string Pointer(int input) {
    return Argument(StrCat("pointer", input), "p", [&](const string& name) {
      input == kOutput ? kernel_.Output(name, *output_)
                       : kernel_.Input(name, formula_.inputs[input]);
    });
  }

  Variable Declare(DType dtype, bool varies, const string& value) {
    Variable variable{StrCat("t", variable_count_++), varies};
    StrAppend(&text_, "  const ", HeldType(access_, dtype, varies ? width_ : 1), " ", variable.name,
              " = ", value, ";\n");
    return variable;
  }

  string Widened(const ir::Expr& x) {
    const Variable& variable = variables_.at(x.get());
    if (variable.varies) return variable.name;
    if (access_.in_half) return StrCat("((", HalfType(width_), ")", variable.name, ")");
    return Splat(x.dtype(), variable.name, width_);
  }

  // Half arithmetic takes the stored bits as they are.
  string Loaded(DType dtype, const string& pointer, const string& index, int width,
                bool aligned) const {
    if (!access_.in_half) return LoadText(dtype, pointer, index, width, aligned);
    ONNXCL_ASSERT(dtype == DType::kFloat16);
    return StrCat("as_", HalfType(width), "(",
                  LoadText(DType::kUInt16, pointer, index, width, aligned), ")");
  }

  string Stored(DType dtype, const string& pointer, const string& index, const string& value,
                int width, bool aligned) const {
    if (!access_.in_half) return StoreText(dtype, pointer, index, value, width, aligned);
    ONNXCL_ASSERT(dtype == DType::kFloat16);
    const string bits = StrCat("as_", StorageType(dtype, width), "(", value, ")");
    return StoreText(DType::kUInt16, pointer, index, bits, width, aligned);
  }

  Address AddressOf(int input, const Operand& operand) {
    Address address;
    for (const std::vector<Run>& group : groups_) {
      for (const Run& run : group) {
        const int axis = run.inner();
        const IntText stride = NumberOf(StrCat("stride", input, ",", axis), operand.strides[axis]);
        address.Add(StrCat("c", axis), stride);
        if (axis == vector_axis_) address.step = stride;
      }
    }
    address.aligned = address.step.is_one() && access_.whole && operand.offset.IsMultipleOf(width_);
    for (const std::vector<Run>& group : groups_) {
      for (const Run& run : group) {
        address.aligned &=
            run.inner() == vector_axis_ || operand.strides[run.inner()].IsMultipleOf(width_);
      }
    }
    return address;
  }

  Variable LoadLanes(int input, const std::function<string(int)>& index_of) {
    const DType dtype = formula_.inputs[input].dtype;
    const string pointer = Pointer(input);
    return Declare(dtype, true, FromLanes(HeldType(access_, dtype, width_), width_, [&](int lane) {
                     return StrCat(dtype == DType::kBool ? "-" : "",
                                   Loaded(dtype, pointer, index_of(lane), 1, false));
                   }));
  }

  // `first` is the index of lane 0.
  Variable Load(int input, const Address& from, const string& first) {
    const DType dtype = formula_.inputs[input].dtype;
    const bool varies = !from.step.is_zero();
    const Operand& operand = formula_.inputs[input];
    if (operand.as_image && from.step.is_one() && from.aligned && width_ % 4 == 0) {
      const string image = Argument(StrCat("image", input), "m",
                                    [&](const string& name) { kernel_.Texels(name, operand); });
      return Declare(dtype, true, TexelText(dtype, image, first, width_, access_.in_half));
    }
    if (!varies || from.IsVector(dtype)) {
      return Declare(dtype, varies,
                     Loaded(dtype, Pointer(input), first, varies ? width_ : 1, from.aligned));
    }
    return LoadLanes(input, [&](int lane) { return from.LaneIndex(first, lane); });
  }

  // An int coordinate inside the axis, whatever the model's data.
  string Clamped(const ir::Expr& coordinate, const string& last) {
    const Variable& variable = variables_.at(coordinate.get());
    const int width = variable.varies ? width_ : 1;
    const DType wide = coordinate.dtype() == DType::kInt32 ? DType::kInt32 : DType::kInt64;
    return absl::Substitute("convert_$0(clamp(convert_$1_sat($2), ($1)0, ($1)($3)))",
                            ValueType(DType::kInt32, width), ValueType(wide, width), variable.name,
                            last);
  }

  Variable Fetch(const ExprNode& node) {
    const Operand& operand = formula_.inputs[node.index];
    Address from;
    // What differs from lane to lane with the data.
    Address scattered;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (Same(operand.shape[axis], 1)) continue;
      const ir::Expr& at = node.operands[axis];
      const string key = StrCat(node.index, ",", axis);
      const IntText stride = NumberOf("fetch stride" + key, operand.strides[axis]);
      if (at->op == ExprOp::kCoordinate && Same(access_.domain[at->index], operand.shape[axis])) {
        from.Add(StrCat("c", at->index), stride);
        if (at->index != vector_axis_) continue;
        from.aligned =
            from.step.is_zero() && access_.whole && planner::IsAlignedAlong(operand, axis, width_);
        from.step = from.step + stride;
        continue;
      }
      const string last = NumberOf("fetch extent" + key, operand.shape[axis]).text + " - 1";
      (variables_.at(at.get()).varies ? scattered : from).Add(Clamped(at, last), stride);
    }
    const string first = Declare(DType::kInt32, false, from.Index()).name;
    if (scattered.terms.empty()) return Load(node.index, from, first);
    const string offsets = Declare(DType::kInt32, true, scattered.IndexFrom(first)).name;
    return LoadLanes(node.index,
                     [&](int lane) { return from.LaneIndex(Lane(offsets, lane, width_), lane); });
  }

  Variable Coordinate(int axis) {
    if (Same(access_.domain[axis], 1)) return {"0"};
    if (axis != vector_axis_) return {StrCat("c", axis)};
    return Declare(DType::kInt32, true,
                   FromLanes(ValueType(DType::kInt32, width_), width_,
                             [&](int lane) { return StrCat("c", axis, " + ", lane); }));
  }

  Variable NumberArgument(const ExprNode& node) {
    return {Argument(StrCat("number", reinterpret_cast<uintptr_t>(&node)), "k",
                     [&](const string& name) {
                       if (node.op == ExprOp::kConstant) {
                         kernel_.Scalar(name, node);
                       } else if (node.dtype == DType::kInt32) {
                         kernel_.Int(name, node.size);
                       } else {
                         kernel_.Long(name, node.size);
                       }
                     })};
  }

  Variable Compute(const ExprNode& node) {
    kernel_.NoteType(node.op == ExprOp::kNarrow ? static_cast<DType>(node.index) : node.dtype);
    switch (node.op) {
      case ExprOp::kConstant:
        return Declare(node.dtype, false,
                       node.from_model ? NumberArgument(node).name : Literal(node));
      case ExprOp::kSize:
        return NumberArgument(node);
      case ExprOp::kCoordinate:
        return Coordinate(node.index);
      case ExprOp::kResult:
        return {"result", width_ > 1};
      case ExprOp::kRead: {
        const Address from = AddressOf(
            node.index, planner::Broadcasted(formula_.inputs[node.index], access_.domain));
        return Load(node.index, from, from.Index());
      }
      case ExprOp::kFetch:
        return Fetch(node);
      case ExprOp::kCheck: {
        const Variable& in_range = variables_.at(node.operands[0].get());
        StrAppend(&text_, "  if (!", in_range.varies ? "all(" : "(", in_range.name, ")) ",
                  kernel_.FaultStatement(), "\n");
        return variables_.at(node.operands[1].get());
      }
      default:
        break;
    }
    bool varies = false;
    for (const ir::Expr& operand : node.operands) varies |= variables_.at(operand.get()).varies;
    std::vector<string> operands;
    for (const ir::Expr& x : node.operands) {
      operands.push_back(varies ? Widened(x) : variables_.at(x.get()).name);
    }
    if (node.op == ExprOp::kErf) kernel_.Define("USES_ERF", 1);
    const int width = varies ? width_ : 1;
    if (coarse_erfs_.contains(&node)) {
      return Declare(node.dtype, varies,
                     StrCat("COARSE_ERF(", width > 1 ? StrCat(width) : "", ", ", operands[0], ")"));
    }
    if (corrected_divisions_.contains(&node) && !two_ulp_divisions_.contains(&node)) {
      kernel_.Include("include/exact_division.cl");
      return Declare(
          node.dtype, varies,
          StrCat(node.op == ExprOp::kDiv ? "exact_quotient" : "exact_root",
                 width > 1 ? StrCat(width) : "", "(", absl::StrJoin(operands, ", "), ")"));
    }
    return Declare(node.dtype, varies,
                   two_ulp_divisions_.contains(&node)
                       ? TwoUlpQuotient(operands[0], operands[1], width)
                       : Operation(node, operands, width));
  }

  Kernel& kernel_;
  const Formula& formula_;
  const Operand* output_;
  const Access& access_;
  std::unordered_set<const ExprNode*> two_ulp_divisions_;
  std::unordered_set<const ExprNode*> coarse_erfs_;
  std::unordered_set<const ExprNode*> corrected_divisions_;
  std::vector<std::vector<Run>> groups_;
  std::map<string, string> arguments_;

  int width_ = 1;
  int vector_axis_ = -1;
  int variable_count_ = 0;
  string text_;
  std::unordered_map<const ExprNode*, Variable> variables_;
};

const ExprNode* FindResult(const ir::Expr& expr) {
  for (const ExprNode* node : ir::PostOrder(expr)) {
    if (node->op == ExprOp::kResult) return node;
  }
  return nullptr;
}

// The body of a vector hook that takes its lanes one by one from the scalar function. Vectors are
// rotated past their first lane, since an index that varies would put them in private memory.
string LaneLoop(const string& call, const ExprNode* result, const DType* loaded,
                const Access& access) {
  const int width = access.width;
  string rotated = ".s";
  for (int lane = 1; lane <= width; ++lane) StrAppend(&rotated, absl::Hex(lane % width));
  const string next = result == nullptr ? "++lane" : StrCat("++lane, result = result", rotated);
  const char* argument = result == nullptr               ? ")"
                         : result->dtype == DType::kBool ? ", result.s0 & 1)"
                                                         : ", result.s0)";
  if (loaded == nullptr) {
    return absl::Substitute("  for (int lane = 0; lane < min(count, $0); $1) $2$3;\n", width, next,
                            call, argument);
  }
  return absl::Substitute(
      "  $0 lanes = 0;\n"
      "  for (int lane = 0; lane < $1; $2, lanes = lanes$3)\n"
      "    lanes.s0 = $4(lane < count ? $5$6 : fill);\n"
      "  return lanes;\n",
      HeldType(access, *loaded, width), width, next, rotated, *loaded == DType::kBool ? "-" : "",
      call, argument);
}

}  // namespace

string WriteHook(Kernel& kernel, const string& name, const Formula& formula, const Operand* output,
                 const Access& access) {
  if (access.in_half) kernel.Define("USES_HALF_ARITHMETIC", 1);
  Formula typed = formula;
  if (output != nullptr) typed.expr = ir::Cast(formula.expr, ComputeType(output->dtype));
  BodyWriter writer(kernel, typed, output, access);
  const ExprNode* result = FindResult(typed.expr);
  const DType dtype = typed.expr.dtype();
  string indices;
  string parameters;
  for (size_t g = 0; g < access.groups.size(); ++g) {
    StrAppend(&indices, g == 0 ? "i" : ", i", g);
    StrAppend(&parameters, ", int i", g);
  }
  const auto function = [&](const char* suffix, int width, const string& more, const string& body) {
    const string value = result ? StrCat(", ", ValueType(result->dtype, width), " result") : "";
    return StrCat("INLINE ", output ? "void" : HeldType(access, dtype, width), " ", name, suffix,
                  "(PARAMETERS", parameters, value, more, ") {\n", body, "}\n");
  };

  const int width = access.width;
  const bool vectorizes = width == 1 || writer.CanVectorize();
  const bool has_lane_loop = width > 1 && !(vectorizes && access.whole);
  string text;
  string body = vectorizes ? writer.Write(width) : "";
  if (has_lane_loop) {
    text = function("_lane", 1, "", writer.Write(1));
    const string loop = LaneLoop(StrCat(name, "_lane(ARGUMENTS, ", indices, " + lane"), result,
                                 output ? nullptr : &dtype, access);
    body = vectorizes
               ? StrCat("  if (count >= ", width, ") {\n", body, "  } else {\n", loop, "  }\n")
               : loop;
  }
  const string more =
      output ? ", int count" : StrCat(", int count, ", HeldType(access, dtype, 1), " fill");
  const string passed =
      StrCat(indices, result ? ", result" : "", ", count", output ? "" : ", fill");
  return StrCat(text, function("_hook", width, more, body), "#define ", name, "(", passed, ") ",
                name, "_hook(ARGUMENTS, ", passed, ")\n");
}

string WriteOffsetHook(Kernel& kernel, const string& name, const Operand& operand,
                       const Axes& axes) {
  const Formula nothing;
  const Access access{operand.shape, {axes}};
  return absl::Substitute(
      "INLINE int $0_hook(PARAMETERS, int i0) {\n$1}\n#define $0(i) $0_hook(ARGUMENTS, i)\n", name,
      BodyWriter(kernel, nothing, &operand, access).WriteOffset());
}

}  // namespace onnxcl::ops
