#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/interpreter/frame.h"
#include "runtime/ir/backend.h"

namespace onnxcl::interpreter {

// A number that a compiled graph was specialised for: exactly `value`, or any value of a symbol.
struct Term {
  bool is_symbol() const { return symbol >= 0; }

  int64_t value = 0;
  int symbol = -1;
};

struct TensorPattern {
  DType dtype;
  std::vector<Term> extents;
  // Set if lowering looked at the contents.
  std::vector<Term> elements;
  std::optional<Tensor> pinned;
  // Lowering took it as a constant, and so its extents too, whatever their labels.
  bool is_constant = false;
};

struct SlotPattern {
  Slot slot;
  Datum::Kind kind;
  Role role;
  std::string name;
  std::vector<TensorPattern> tensors;
};

// Names one tensor of a signature.
struct TensorPlace {
  int pattern = 0;
  int item = 0;
};

// The symbols of a signature in one run, in the order of their creation.
struct SymbolValues {
  // That of the symbol that has this label and value; -1 if there is none.
  int Find(Label label, int64_t value) const;

  std::vector<int64_t> values;
  std::vector<Label> labels;
};

// What a compiled graph assumes of the values that it reads.
struct Signature {
  // Empty unless SignatureBuilder would write this very signature for the frame; `failure` then
  // says why. Contents that matter are brought to the host.
  std::optional<SymbolValues> Match(Frame& frame, ir::Backend& backend,
                                    std::string* failure = nullptr) const;
  Tensor& TensorAt(TensorPlace place, Frame& frame) const;

  std::vector<SlotPattern> patterns;
  // For each symbol, the label that it takes if its number is kUnrelated.
  std::vector<Label> own_labels;
};

// Writes a signature as lowering reads values from the frame.
class SignatureBuilder {
 public:
  SignatureBuilder(const SourceModel& model, Frame& frame, ir::Backend& backend,
                   SymbolTable& symbols)
      : model_(model), frame_(frame), backend_(backend), symbols_(symbols) {}

  // Gives the pattern's position. Follow with Extents, or with Pin, for each of its tensors.
  int Add(Slot slot);
  Shape Extents(TensorPlace place);
  std::vector<Dim> Elements(TensorPlace place);
  Tensor Pin(TensorPlace place);
  // LabelOfSymbol for a symbol, and otherwise a new label for each different Dim.
  Label LabelOf(Dim dim);

  Signature& signature() { return signature_; }

 private:
  TensorPattern& PatternAt(TensorPlace place);
  const Tensor& HostTensorAt(TensorPlace place);
  // The model's own name for the extent, or else one such as "x.shape[2]".
  std::string AxisName(const SlotPattern& pattern, size_t axis) const;
  Dim AddTerm(std::vector<Term>& terms, int64_t value, Label label, std::string name);

  const SourceModel& model_;
  Frame& frame_;
  ir::Backend& backend_;
  SymbolTable& symbols_;
  Signature signature_;
  SymbolValues bound_;
  std::vector<Dim> symbol_dims_;
  std::vector<std::pair<Dim, Label>> labels_;
};

}  // namespace onnxcl::interpreter
