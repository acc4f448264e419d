// A graph as text.

#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/ir/graph.h"

namespace onnxcl::ir {
namespace {

using absl::StrCat;
using std::string;

string List(const std::vector<Dim>& dims) {
  const auto append = [](string* text, Dim dim) { *text += dim.ToString(); };
  return StrCat("[", absl::StrJoin(dims, ",", append), "]");
}

template <typename Number>
string List(const std::vector<Number>& numbers) {
  return StrCat("[", absl::StrJoin(numbers, ","), "]");
}

string References(const std::vector<Value>& nodes) {
  const auto append = [](string* text, Value node) { absl::StrAppend(text, "%", node->id); };
  return absl::StrJoin(nodes, ", ", append);
}

template <typename Enum, typename... Words>
const char* Word(Enum value, Words... words) {
  return std::array<const char*, sizeof...(words)>{words...}.at(static_cast<size_t>(value));
}

const char* Flag(bool is_set, const char* word) { return is_set ? word : ""; }

string Attributes(Combine combine) {
  return Word(combine, " replace", " sum", " product", " min", " max");
}
string Attributes(const Window& window) {
  return StrCat(" size=", List(window.size), " strides=", List(window.strides),
                " dilations=", List(window.dilations), " pads=", List(window.pads_begin),
                List(window.pads_end));
}
string Attributes(const InputOp& op) { return StrCat(" ", op.index); }
string Attributes(const MapOp& op) { return StrCat(" ", ToString(op.expr)); }
string Attributes(const TransposeOp& op) { return StrCat(" ", List(op.permutation)); }
string Attributes(const SliceOp& op) {
  return StrCat(" starts=", List(op.starts), " steps=", List(op.steps));
}
string Attributes(const ConcatOp& op) { return StrCat(" axis=", op.axis); }
string Attributes(const AppendOp& op) {
  return StrCat(" axis=", op.axis, op.has_starts ? "" : " start=" + op.start.ToString(),
                Flag(op.keeps_rest, " keeps_rest"), Flag(op.wraps, " wraps"));
}
string Attributes(const ScatterOp& op) { return Attributes(op.combine); }
string Attributes(const ReduceOp& op) {
  return StrCat(Attributes(op.combine), " axes=", List(op.axes),
                Word(op.gives, "", " first_index", " last_index"));
}
string Attributes(const PrefixOp& op) {
  return StrCat(Attributes(op.combine), " axis=", op.axis, Flag(op.exclusive, " exclusive"),
                Flag(op.reverse, " reverse"));
}
string Attributes(const SortOp& op) {
  return StrCat(" axis=", op.axis, Flag(op.descending, " descending"));
}
string Attributes(const MatMulOp& op) {
  return op.block > 0 ? StrCat(" block=", op.block) : Word(op.form, "", " integer");
}
string Attributes(const ConvOp& op) {
  return StrCat(Attributes(op.window), " groups=", op.groups, Flag(op.transposed, " transposed"),
                Flag(op.integer, " integer"));
}
string Attributes(const PoolOp& op) {
  return Word(op.kind, " max", " sum", " average", " average_with_pads") + Attributes(op.window);
}
string Attributes(const SoftmaxOp& op) {
  return StrCat(" axes=", List(op.axes), Flag(op.log, " log"));
}
string Attributes(const NormOp& op) {
  return StrCat(" axes=", List(op.axes), " epsilon=", op.epsilon, Flag(!op.center, " uncentered"));
}
string Attributes(const AttentionOp& op) {
  return StrCat(Flag(op.has_range, " range"), Flag(op.has_sink, " sink"));
}
string Attributes(const RecurrentOp& op) { return Word(op.cell, " rnn", " gru", " lstm"); }
string Attributes(const GroupedMatMulOp& op) {
  return op.block > 0 ? StrCat(" block=", op.block, " bits=", op.bits) : "";
}
string Attributes(const LinearAttentionOp& op) {
  return StrCat(" scale=", op.scale, Flag(op.delta, " delta"));
}
string Attributes(const auto& /*op*/) { return ""; }

}  // namespace

string ToString(Graph& graph) {
  string text;
  for (Value node : graph.Schedule()) {
    absl::StrAppend(&text, "%", node->id, " ", Name(node->dtype), List(node->shape), " = ",
                    Name(node->op), "(", References(node->inputs), ")",
                    std::visit([](const auto& op) { return Attributes(op); }, node->op));
    if (!node->prologue.empty()) absl::StrAppend(&text, " before ", ToString(node->prologue));
    if (!node->epilogue.empty()) absl::StrAppend(&text, " after ", ToString(node->epilogue));
    absl::StrAppend(&text, node->name.empty() ? "" : "  # ", node->name, "\n");
  }
  return StrCat(text, "return ", References(graph.outputs), "\n");
}

}  // namespace onnxcl::ir
