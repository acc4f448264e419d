#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "frontend/lower/lowering_context.h"

namespace onnxcl::frontend {

using Lowering = void (*)(LoweringContext& context);
// Inputs that are left out are kNone. Gives the outputs in order; extra ones are dropped.
using HostFunction = std::vector<Datum> (*)(const SourceNode& node, Span<Datum> inputs);
// Throws on attributes, or sets of inputs, that the op can never run with.
using AttributeCheck = void (*)(const SourceNode& node);

// Turns attributes into a form that is quick to run, or throws as an AttributeCheck does.
using Preparation = std::any (*)(const SourceNode& node);

constexpr std::string_view kOnnxDomain;
constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr std::string_view kMicrosoftDomain = "com.microsoft";
constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
constexpr std::string_view kTrainingDomain = "ai.onnx.preview.training";

constexpr int kAnyNumber = std::numeric_limits<int>::max();

// One op over a range of opsets. An op may have a kDevice and a kHost row for the same opset: the
// host one then runs when an input is a string tensor, or the attributes ask for strings.
struct OpRow {
  enum class Kind {
    kDevice,
    // Its inputs are read back, and it counts as a host node.
    kHost,
    // Passes tensors around without reading them, wherever they are.
    kBookkeeping,
    kControlFlow,
    // Constant, Identity and ZipMap, which leave no node behind.
    kImport,
  };

  OpRow Inputs(int count) const;
  OpRow Outputs(int count) const;
  OpRow In(std::string_view other_domain) const;
  OpRow Until(int last_opset) const;
  // For ops that only move or compare elements: strings pass through the lowering as numbers.
  OpRow WithStrings() const;
  // For what `attributes` cannot say. It runs at load.
  OpRow CheckedBy(AttributeCheck attribute_check) const;
  OpRow PreparedBy(Preparation preparation) const;
  // For a host op whose arithmetic the device does: `first` sets `count` outputs, which the host
  // function gets after the inputs.
  OpRow After(Lowering first, int count) const;

  std::string_view name;
  int since = 1;
  // Separated by spaces; "mode=a|b" also lists the strings or numbers that one may be. A node with
  // any other attribute or value is refused at load.
  std::string_view attributes;
  // How many of the op's inputs and outputs are implemented. A node that is given a later input,
  // or whose later output is read, is refused at load.
  int input_count = 1;
  int output_count = 1;
  Kind kind = Kind::kDevice;
  Lowering lower = nullptr;
  HostFunction host = nullptr;
  // In place of `host`, for an op whose output is its first input changed. The interpreter copies
  // that only if something else reads it, so that a loop can build a sequence in linear time.
  void (*edit)(Datum& first, Span<Datum> inputs) = nullptr;
  AttributeCheck check = nullptr;
  Preparation prepare = nullptr;
  Lowering first_stage = nullptr;
  int staged_count = 0;
  std::string_view domain = kOnnxDomain;
  // 0: the newest opset known for the domain.
  int until = 0;
  bool takes_strings = false;
  // The one input, if any, whose contents a kBookkeeping op reads.
  int position_input = -1;
};

using OpRows = std::vector<OpRow>;

OpRow Device(std::string_view name, int since, Lowering lower, std::string_view attributes = "");
OpRow Host(std::string_view name, int since, HostFunction run, std::string_view attributes = "");
// For an op whose output size depends on data. Both stages see the node's inputs and attributes.
// `first` sets `staged_count` outputs, a count among them; `second` gets them from
// LoweringContext::staged and LoweringContext::StagedCount, and sets the op's own outputs.
OpRow TwoStages(std::string_view name, int since, Lowering first, int staged_count, Lowering second,
                std::string_view attributes = "");

const OpRows& AllOps();
// Null if there is none. Prefers a row that is not kHost, unless `on_host` asks for that one.
const OpRow* FindOp(std::string_view domain, std::string_view name, int64_t opset,
                    bool on_host = false);
// 0 for an unknown domain.
int NewestOpset(std::string_view domain);

}  // namespace onnxcl::frontend
