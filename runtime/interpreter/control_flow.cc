#include <algorithm>
#include <limits>

#include "frontend/lower/lowering_context.h"
#include "runtime/base/tensor_limits.h"
#include "runtime/interpreter/host_tensors.h"
#include "runtime/interpreter/interpreter.h"

namespace onnxcl::interpreter {
namespace {

int64_t ScalarOf(const Interpreter& interpreter, const Held& held) {
  const Tensor tensor = interpreter.HostTensor(held);
  ONNXCL_REQUIRE(tensor.size() == 1, "a condition or count must have one element, not ",
                 tensor.size());
  return tensor.GetInt(0);
}

// A scalar, unless the body declares it as a vector.
Held Counter(const ValueInfo& declared, DType dtype, int64_t value) {
  const bool is_vector = declared.shape && declared.shape->size() == 1;
  return {Tensor::FromInts(dtype, is_vector ? Extents{1} : Extents(), {value}), Role::kShape};
}

// A body that took a first value for a constant would be compiled twice.
Held AsVariable(Held held) {
  if (held.labels != nullptr && !held.labels->elements.empty()) {
    held.labels = std::make_shared<const Labels>(Labels{held.labels->axes});
  }
  if (held.role != Role::kConstant) return held;
  const Tensor& tensor = held.datum.tensor;
  const bool counts = tensor.size() == 1 && !IsFloat(tensor.dtype());
  held.role = counts ? Role::kShape : Role::kData;
  return held;
}

// What the iterations gave for one output, on the host.
struct Collected {
  void Add(const Interpreter& interpreter, const SourceNode& node, const Held& held) {
    items.push_back(interpreter.HostTensor(held));
    // Now, since a loop may be far from its end.
    Extents stacked = items.back().extents();
    stacked.insert(stacked.begin(), std::ssize(items));
    CheckTensorLimits(items.back().dtype(), stacked, node.limits);
    labels = held.labels;
  }

  std::vector<Tensor> items;
  SharedLabels labels;
};

Held SliceOf(const Held& whole, int64_t axis, int64_t index) {
  return {Take(whole.datum.tensor, static_cast<int>(axis), index), Role::kData,
          WithoutAxis(whole.labels, axis)};
}

Held OnHost(const Interpreter& interpreter, const Held& held) {
  return {interpreter.HostTensor(held), Role::kData, held.labels};
}

// Without iterations, only the declaration tells what would have been stacked.
Held Stacked(const SourceNode& node, const Collected& collected, int64_t axis,
             const ValueInfo& info) {
  const std::vector<Tensor>& items = collected.items;
  Extents extents = items.empty() ? Extents() : items[0].extents();
  if (items.empty() && info.shape) {
    for (const DeclaredDim& dim : *info.shape) extents.push_back(std::max<int64_t>(dim.size, 0));
  }
  const int position = ir::NormalizeAxis(axis, static_cast<int>(extents.size()) + 1);
  extents.insert(extents.begin() + position, std::ssize(items));
  CheckTensorLimits(items.empty() ? info.dtype : items[0].dtype(), extents, node.limits);
  return {items.empty() ? Tensor(info.dtype, extents) : Stack(items, position), Role::kData,
          WithNewAxis(collected.labels, position, kUnrelated)};
}

std::vector<Held> RunIf(Interpreter& interpreter, const SourceNode& node) {
  const bool condition = ScalarOf(interpreter, interpreter.Input(node, 0)) != 0;
  const SourceGraph& arm = node.Graph(condition ? "then_branch" : "else_branch");
  return interpreter.RunBranch(arm);
}

std::vector<Held> RunLoop(Interpreter& interpreter, const SourceNode& node) {
  const SourceGraph& body = node.Graph("body");
  const auto given_or = [&](int index, int64_t fallback) {
    const Held held = interpreter.Input(node, index);
    return held.datum.kind == Datum::Kind::kNone ? fallback : ScalarOf(interpreter, held);
  };
  const int64_t trips = given_or(0, std::numeric_limits<int64_t>::max());
  bool goes_on = given_or(1, 1) != 0;
  std::vector<Held> state;
  for (size_t i = 2; i < node.inputs.size(); ++i) state.push_back(interpreter.TakeInput(node, i));
  const size_t first_scan = state.size() + 1;
  ONNXCL_REQUIRE(body.inputs.size() >= 2, "its body takes too few inputs");
  ONNXCL_REQUIRE(body.outputs.size() >= first_scan, "its body gives too few outputs");
  std::vector<bool> to_host(body.outputs.size(), true);
  std::fill_n(to_host.begin() + 1, state.size(), false);

  std::vector<Collected> scans(body.outputs.size() - first_scan);
  for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
    interpreter.CountIteration();
    std::vector<Held> inputs = {Counter(body.input_infos[0], DType::kInt64, trip),
                                Counter(body.input_infos[1], DType::kBool, 1)};
    for (Held& held : state) inputs.push_back(AsVariable(std::move(held)));
    std::vector<Held> outputs = interpreter.Run(body, std::move(inputs), to_host);
    goes_on = ScalarOf(interpreter, outputs[0]) != 0;
    std::move(outputs.begin() + 1, outputs.begin() + 1 + std::ssize(state), state.begin());
    for (size_t i = 0; i < scans.size(); ++i) {
      scans[i].Add(interpreter, node, outputs[first_scan + i]);
    }
  }
  for (size_t i = 0; i < scans.size(); ++i) {
    state.push_back(Stacked(node, scans[i], 0, body.output_infos[first_scan + i]));
  }
  return state;
}

// One entry for each scanned input or output.
std::vector<int64_t> ScanSetting(const SourceNode& node, const char* name, size_t count) {
  std::vector<int64_t> values = node.Ints(name, std::vector<int64_t>(count));
  ONNXCL_REQUIRE(values.size() == count, name, " must have ", count, " entries");
  return values;
}

// Gives the last state, then the scan outputs.
std::vector<Held> ScanOver(Interpreter& interpreter, const SourceNode& node,
                           std::vector<Held> state, const std::vector<Held>& sequences) {
  const SourceGraph& body = node.Graph("body");
  const size_t state_count = state.size();
  ONNXCL_REQUIRE(body.outputs.size() >= state_count, "its body gives too few outputs");
  std::vector<Collected> scans(body.outputs.size() - state_count);
  std::vector<int64_t> axes = ScanSetting(node, "scan_input_axes", sequences.size());
  const std::vector<int64_t> backwards =
      ScanSetting(node, node.opset < 9 ? "directions" : "scan_input_directions", sequences.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = ir::NormalizeAxis(axes[i], sequences[i].datum.tensor.rank());
    ONNXCL_REQUIRE(sequences[i].datum.tensor.extents()[axes[i]] ==
                       sequences[0].datum.tensor.extents()[axes[0]],
                   "the scanned inputs differ in length");
  }
  std::vector<bool> to_host(body.outputs.size(), true);
  std::fill_n(to_host.begin(), state_count, false);

  const int64_t length = sequences[0].datum.tensor.extents()[axes[0]];
  for (int64_t step = 0; step < length; ++step) {
    interpreter.CountIteration();
    for (Held& held : state) held = AsVariable(std::move(held));
    for (size_t i = 0; i < sequences.size(); ++i) {
      const int64_t index = backwards[i] != 0 ? length - 1 - step : step;
      state.push_back(SliceOf(sequences[i], axes[i], index));
    }
    state = interpreter.Run(body, std::move(state), to_host);
    for (size_t i = 0; i < scans.size(); ++i) {
      scans[i].Add(interpreter, node, state[state_count + i]);
    }
    state.resize(state_count);
  }
  const std::vector<int64_t> output_axes = ScanSetting(node, "scan_output_axes", scans.size());
  const std::vector<int64_t> prepends = ScanSetting(node, "scan_output_directions", scans.size());
  for (size_t i = 0; i < scans.size(); ++i) {
    if (prepends[i] != 0) std::ranges::reverse(scans[i].items);
    state.push_back(Stacked(node, scans[i], output_axes[i], body.output_infos[state_count + i]));
  }
  return state;
}

// Before opset 9 every operand has a batch axis, and each of its entries is scanned alone.
std::vector<Held> ScanBatches(Interpreter& interpreter, const SourceNode& node,
                              const std::vector<Held>& state, const std::vector<Held>& sequences) {
  const int64_t batch =
      sequences[0].datum.tensor.rank() > 0 ? sequences[0].datum.tensor.extents()[0] : 0;
  const auto entry_of = [&](const Held& held, int64_t entry) {
    const Tensor& tensor = held.datum.tensor;
    ONNXCL_REQUIRE(tensor.rank() > 0 && tensor.extents()[0] == batch, "the batch sizes differ");
    return SliceOf(held, 0, entry);
  };
  const SourceGraph& body = node.Graph("body");
  std::vector<Collected> results(body.outputs.size());
  for (int64_t entry = 0; entry < batch; ++entry) {
    interpreter.CountIteration();
    std::vector<Held> own_state;
    std::vector<Held> own_sequences;
    for (const Held& held : state) own_state.push_back(entry_of(OnHost(interpreter, held), entry));
    for (const Held& sequence : sequences) own_sequences.push_back(entry_of(sequence, entry));
    const std::vector<Held> outputs = ScanOver(interpreter, node, own_state, own_sequences);
    for (size_t i = 0; i < outputs.size(); ++i) {
      results[i].Add(interpreter, node, outputs[i]);
    }
  }
  std::vector<Held> outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.push_back(Stacked(node, results[i], 0, body.output_infos[i]));
  }
  return outputs;
}

std::vector<Held> RunScan(Interpreter& interpreter, const SourceNode& node) {
  const int64_t first = node.opset < 9 ? 1 : 0;
  const int64_t count = std::ssize(node.inputs);
  const int64_t scanned = node.Int("num_scan_inputs");
  ONNXCL_REQUIRE(scanned >= 1 && scanned <= count - first, "num_scan_inputs is out of range");
  std::vector<Held> state;
  std::vector<Held> sequences;
  for (int64_t i = first; i < count - scanned; ++i) state.push_back(interpreter.Input(node, i));
  for (int64_t i = count - scanned; i < count; ++i) {
    sequences.push_back(OnHost(interpreter, interpreter.Input(node, i)));
  }
  return node.opset < 9 ? ScanBatches(interpreter, node, state, sequences)
                        : ScanOver(interpreter, node, std::move(state), sequences);
}

std::vector<Held> RunSequenceMap(Interpreter& interpreter, const SourceNode& node) {
  const SourceGraph& body = node.Graph("body");
  std::vector<Held> operands;
  for (size_t i = 0; i < node.inputs.size(); ++i) operands.push_back(interpreter.Input(node, i));
  ONNXCL_REQUIRE(!operands.empty() && operands[0].datum.kind == Datum::Kind::kSequence,
                 "the first input must be a sequence");
  const size_t length = operands[0].datum.items.size();
  std::vector<Held> results(body.outputs.size(), Held{Datum(std::vector<Tensor>())});
  for (size_t item = 0; item < length; ++item) {
    interpreter.CountIteration();
    std::vector<Held> inputs;
    for (const Held& operand : operands) {
      const bool is_sequence = operand.datum.kind == Datum::Kind::kSequence;
      ONNXCL_REQUIRE(!is_sequence || operand.datum.items.size() == length,
                     "the sequences differ in length");
      inputs.push_back(is_sequence ? Held{operand.datum.items[item], Role::kData, operand.labels}
                                   : operand);
    }
    const std::vector<Held> outputs =
        interpreter.Run(body, std::move(inputs), std::vector<bool>(results.size()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      ONNXCL_REQUIRE(outputs[i].datum.kind == Datum::Kind::kTensor, "its body must give tensors");
      results[i].datum.items.push_back(outputs[i].datum.tensor);
      results[i].labels = outputs[i].labels;
    }
  }
  return results;
}

}  // namespace

std::vector<Held> RunControlFlow(Interpreter& interpreter, const SourceNode& node) {
  const std::string& op = node.origin->op_type;
  if (op == "If") return RunIf(interpreter, node);
  if (op == "Loop") return RunLoop(interpreter, node);
  return op == "Scan" ? RunScan(interpreter, node) : RunSequenceMap(interpreter, node);
}

}  // namespace onnxcl::interpreter
