// Ops that only move or compare elements run on strings by numbering them.

#include <algorithm>
#include <unordered_map>

#include "frontend/host_ops/host_ops.h"
#include "runtime/interpreter/interpreter.h"

namespace onnxcl::interpreter {
namespace {

// No op of this kind gives int32 of its own accord, except in a first stage.
constexpr DType kNumbered = DType::kInt32;

class StringContext final : public frontend::LoweringContext {
 public:
  StringContext(const SourceNode& node, ir::Builder& builder, Span<Datum> inputs)
      : LoweringContext(node, builder),
        slots_(node.inputs),
        inputs_(inputs),
        outputs_(node.outputs.size()) {
    slots_.insert(slots_.end(), node.staged.begin(), node.staged.end());
    // Ops pad with 0.
    NumberOf("");
  }

  Value Call(const frontend::SourceGraph&, Value) override {
    Fail(ErrorKind::kInternal, "no op that takes strings has a nested graph");
  }
  Value Nonce() override { Fail(ErrorKind::kUnsupported, "this op does not take strings"); }

  void Output(int index, Value value) override {
    if (has_output(index)) outputs_[index] = Evaluate(value);
  }

  void OutputSequence(int index, std::vector<Value> items) override {
    std::vector<Tensor> tensors(items.size());
    std::transform(items.begin(), items.end(), tensors.begin(),
                   [&](Value item) { return Evaluate(item); });
    if (has_output(index)) outputs_[index] = Datum(std::move(tensors));
  }

  std::vector<Datum> outputs() && { return std::move(outputs_); }

 private:
  const Datum& DatumIn(Slot slot, Datum::Kind kind) const {
    const Datum& datum = inputs_[std::ranges::find(slots_, slot) - slots_.begin()];
    ONNXCL_REQUIRE(datum.kind == kind,
                   "an input is not a tensor, or not a sequence, as it must be");
    return datum;
  }

  Value TensorIn(Slot slot) override { return Numbered(PinnedIn(slot)); }

  std::vector<Value> SequenceIn(Slot slot) override {
    std::vector<Value> items;
    for (const Tensor& item : DatumIn(slot, Datum::Kind::kSequence).items) {
      items.push_back(Numbered(item));
    }
    return items;
  }

  std::vector<Dim> DimsIn(Slot slot) override { return ToShape(PinnedIn(slot).ToInts()); }
  Tensor PinnedIn(Slot slot) override { return DatumIn(slot, Datum::Kind::kTensor).tensor; }

  int64_t NumberOf(const std::string& text) {
    const auto [entry, is_new] = numbers_.try_emplace(text, strings_.size());
    if (is_new) strings_.push_back(text);
    return entry->second;
  }

  Value Numbered(const Tensor& tensor) {
    if (tensor.dtype() != DType::kString) return builder.Constant(tensor);
    Tensor numbers(kNumbered, tensor.extents());
    for (int64_t i = 0; i < tensor.size(); ++i) numbers.SetInt(i, NumberOf(tensor.string(i)));
    return builder.Constant(numbers);
  }

  Tensor Evaluate(Value value) const {
    ir::HostProgram program;
    const int position = program.Add(value);
    const Tensor result = program.Run(builder.graph().evaluator(), nullptr, {})[position];
    if (result.dtype() != kNumbered || node.is_first_stage) return result;
    frontend::StringWriter strings(node, result.extents());
    for (int64_t i = 0; i < result.size(); ++i) {
      const int64_t number = result.GetInt(i);
      ONNXCL_REQUIRE(number >= 0 && number < std::ssize(strings_),
                     "strings are mixed with numbers");
      strings.Set(i, strings_[number]);
    }
    return strings.tensor();
  }

  std::vector<Slot> slots_;
  Span<Datum> inputs_;
  std::vector<Datum> outputs_;
  std::vector<std::string> strings_;
  std::unordered_map<std::string, int64_t> numbers_;
};

}  // namespace

std::vector<Datum> RunWithStrings(const Environment& environment, const SourceNode& node,
                                  Span<Datum> inputs) {
  ir::Graph graph(environment.evaluator, environment.limits);
  ir::Builder builder(graph);
  StringContext context(node, builder, inputs);
  (node.is_first_stage ? node.row->first_stage : node.row->lower)(context);
  return std::move(context).outputs();
}

}  // namespace onnxcl::interpreter
