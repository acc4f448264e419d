#pragma once

#include <map>
#include <optional>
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
};

struct SlotPattern {
  Slot slot;
  Datum::Kind kind;
  Role role;
  std::vector<TensorPattern> tensors;
};

// Names one tensor of a signature.
struct TensorPlace {
  int pattern = 0;
  int item = 0;
};

// What a compiled graph assumes of the values that it reads.
struct Signature {
  // The symbols' values if the frame fits. Contents that matter are brought to the host.
  std::optional<std::vector<int64_t>> Match(Frame& frame, ir::Backend& backend) const;
  Tensor& TensorAt(TensorPlace place, Frame& frame) const;

  std::vector<SlotPattern> patterns;
  std::vector<int64_t> hints;
};

// Writes a signature as lowering reads values from the frame.
class SignatureBuilder {
 public:
  // A number that differs from what it was in `earlier` signatures becomes a symbol.
  SignatureBuilder(Frame& frame, ir::Backend& backend, SymbolTable& symbols,
                   std::vector<const Signature*> earlier)
      : frame_(frame), backend_(backend), symbols_(symbols), earlier_(std::move(earlier)) {}

  // Gives the pattern's position. Follow with Extents, or with Pin, for each of its tensors.
  int Add(Slot slot);
  Shape Extents(TensorPlace place);
  std::vector<Dim> Elements(TensorPlace place);
  Tensor Pin(TensorPlace place);
  // That of the inputs that have this very Dim, else a new one.
  Label LabelOf(Dim dim);

  Signature& signature() { return signature_; }

 private:
  using Terms = std::vector<Term> TensorPattern::*;

  TensorPattern& PatternAt(TensorPlace place);
  const Tensor& HostTensorAt(TensorPlace place);
  bool HasVaried(TensorPlace place, Terms terms, size_t index, int64_t value) const;
  Dim AddTerm(TensorPlace place, Terms terms, int64_t value, Label label);

  Frame& frame_;
  ir::Backend& backend_;
  SymbolTable& symbols_;
  std::vector<const Signature*> earlier_;
  Signature signature_;
  std::map<std::pair<Label, int64_t>, std::pair<Dim, int>> shared_symbols_;
  std::vector<std::pair<Dim, Label>> labels_;
};

}  // namespace onnxcl::interpreter
