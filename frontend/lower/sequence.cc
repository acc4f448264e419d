#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

const Datum& Operand(Span<Datum> inputs, size_t index, Datum::Kind kind) {
  ONNXCL_REQUIRE(index < inputs.size() && inputs[index].kind == kind, "input ", index,
                 " must be a ", kind == Datum::Kind::kTensor ? "tensor" : "sequence");
  return inputs[index];
}

const std::vector<Tensor>& Items(Span<Datum> inputs) {
  return Operand(inputs, 0, Datum::Kind::kSequence).items;
}

bool IsGiven(Span<Datum> inputs, size_t index) {
  return index < inputs.size() && inputs[index].kind != Datum::Kind::kNone;
}

// `spare` is 1 where the position may be the one past the end.
int64_t Position(const Tensor& given, size_t length, int spare = 0) {
  ONNXCL_REQUIRE(given.size() == 1, "a position must have one element");
  const auto count = static_cast<int64_t>(length);
  const int64_t position = given.GetInt(0);
  ONNXCL_REQUIRE(position >= -count && position < count + spare, "position ", position,
                 " is out of range for a sequence of ", count);
  return position < 0 ? position + count : position;
}

std::vector<Datum> Empty(const SourceNode&, Span<Datum>) { return {Datum(std::vector<Tensor>())}; }

std::vector<Datum> Construct(const SourceNode&, Span<Datum> inputs) {
  std::vector<Tensor> items;
  for (size_t i = 0; i < inputs.size(); ++i) {
    items.push_back(Operand(inputs, i, Datum::Kind::kTensor).tensor);
  }
  return {Datum(std::move(items))};
}

std::vector<Tensor>& EditedItems(Datum& sequence) {
  ONNXCL_REQUIRE(sequence.kind == Datum::Kind::kSequence, "input 0 must be a sequence");
  return sequence.items;
}

void Insert(Datum& sequence, Span<Datum> inputs) {
  std::vector<Tensor>& items = EditedItems(sequence);
  const int64_t position =
      IsGiven(inputs, 2) ? Position(inputs[2].tensor, items.size(), 1) : std::ssize(items);
  items.insert(items.begin() + position, Operand(inputs, 1, Datum::Kind::kTensor).tensor);
}

void Erase(Datum& sequence, Span<Datum> inputs) {
  std::vector<Tensor>& items = EditedItems(sequence);
  const Tensor given =
      IsGiven(inputs, 1) ? inputs[1].tensor : Tensor::FromInts(DType::kInt64, {}, {-1});
  items.erase(items.begin() + Position(given, items.size()));
}

std::vector<Datum> At(const SourceNode&, Span<Datum> inputs) {
  const std::vector<Tensor>& items = Items(inputs);
  return {items[Position(Operand(inputs, 1, Datum::Kind::kTensor).tensor, items.size())]};
}

void LowerAt(LoweringContext& c) {
  const std::vector<Value> items = c.sequence_input(0);
  c.Output(items[Position(c.Pinned(1), items.size())]);
}

std::vector<Datum> Length(const SourceNode&, Span<Datum> inputs) {
  return {Tensor::FromInts(DType::kInt64, {}, {std::ssize(Items(inputs))})};
}

void LowerLength(LoweringContext& c) {
  c.Output(c.builder.Scalar(DType::kInt64, static_cast<double>(c.sequence_input(0).size())));
}

std::vector<Datum> Optional(const SourceNode&, Span<Datum> inputs) {
  return {inputs.empty() ? Datum() : inputs[0]};
}

std::vector<Datum> HasElement(const SourceNode&, Span<Datum> inputs) {
  return {Tensor::FromInts(DType::kBool, {}, {IsGiven(inputs, 0) ? 1 : 0})};
}

std::vector<Datum> GetElement(const SourceNode&, Span<Datum> inputs) {
  ONNXCL_REQUIRE(IsGiven(inputs, 0), "the optional is empty");
  return {inputs[0]};
}

// `lower` serves when the sequence was made in the graph being built, which then goes on.
OpRow Bookkeeping(std::string_view name, int since, HostFunction run,
                  std::string_view attributes = "", int position_input = -1,
                  Lowering lower = nullptr) {
  OpRow row = Host(name, since, run, attributes);
  row.kind = OpRow::Kind::kBookkeeping;
  row.position_input = position_input;
  row.lower = lower;
  return row;
}

void CheckScan(const SourceNode& node) {
  ONNXCL_SUPPORTED(node.opset >= 9 || !node.HasInput(0), "input sequence_lens is not supported");
}

OpRow Editing(std::string_view name, void (*edit)(Datum&, Span<Datum>), int position_input) {
  OpRow row = Bookkeeping(name, 11, nullptr, "", position_input);
  row.edit = edit;
  return row;
}

OpRow ControlFlow(std::string_view name, int since, std::string_view attributes) {
  return {
      .name = name, .since = since, .attributes = attributes, .kind = OpRow::Kind::kControlFlow};
}

}  // namespace

OpRows SequenceOps() {
  return {
      Bookkeeping("SequenceEmpty", 11, Empty, "dtype").Inputs(0),
      Bookkeeping("SequenceConstruct", 11, Construct).Inputs(kAnyNumber),
      Editing("SequenceInsert", Insert, 2).Inputs(3),
      Editing("SequenceErase", Erase, 1).Inputs(2),
      Bookkeeping("SequenceAt", 11, At, "", 1, LowerAt).Inputs(2),
      Bookkeeping("SequenceLength", 11, Length, "", -1, LowerLength),
      Bookkeeping("Optional", 15, Optional, "type"),
      Bookkeeping("OptionalHasElement", 15, HasElement),
      Bookkeeping("OptionalGetElement", 15, GetElement),

      ControlFlow("If", 1, "then_branch else_branch").Outputs(kAnyNumber),
      ControlFlow("Loop", 1, "body").Inputs(kAnyNumber).Outputs(kAnyNumber),
      ControlFlow("Scan", 8,
                  "body directions num_scan_inputs scan_input_axes scan_input_directions "
                  "scan_output_axes scan_output_directions")
          .CheckedBy(CheckScan)
          .Inputs(kAnyNumber)
          .Outputs(kAnyNumber),
      ControlFlow("SequenceMap", 17, "body").Inputs(kAnyNumber).Outputs(kAnyNumber),
  };
}

}  // namespace onnxcl::frontend
