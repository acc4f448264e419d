#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/span.h"
#include "runtime/base/tensor.h"

namespace onnxcl {

struct DimNode;

// An integer that is a constant, or an expression over the symbols of a SymbolTable together with
// its value for the inputs being compiled for, the hint.
//
// Comparisons answer from the hints and record the answer in the table as a guard. What was
// compiled is reused for exactly those inputs that pass every guard, so code can treat a Dim as a
// plain number and stay correct. Constant arithmetic saturates instead of overflowing.
class Dim {
 public:
  Dim(int64_t value = 0) : hint_(value) {}

  bool is_constant() const { return node_ == nullptr; }
  // Records nothing: only for choices that cannot change the result, such as a tile size.
  int64_t hint() const { return hint_; }
  // The value, guarded: any other value compiles anew.
  int64_t Pin() const;
  // Its value among those that SymbolTable::Evaluate returned.
  int64_t In(Span<int64_t> values) const;
  std::string ToString() const;

  friend Dim operator+(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  // Rounds towards minus infinity; throws on division by zero.
  friend Dim operator/(Dim a, Dim b);
  friend bool operator==(Dim a, Dim b);
  friend bool operator<(Dim a, Dim b);
  // These hold for all inputs and record no guard; false also means "not known".
  friend bool Same(Dim a, Dim b) { return a.node_ == b.node_ && a.hint_ == b.hint_; }
  bool IsMultipleOf(int64_t factor) const;

 private:
  friend class SymbolTable;
  friend struct DimAlgebra;

  int64_t hint_;
  const DimNode* node_ = nullptr;
};

inline Dim operator-(Dim a) { return a * Dim(-1); }
inline Dim operator-(Dim a, Dim b) { return a + -b; }
inline Dim operator%(Dim a, Dim b) { return a - a / b * b; }
inline Dim& operator+=(Dim& a, Dim b) { return a = a + b; }
inline Dim& operator*=(Dim& a, Dim b) { return a = a * b; }
inline bool operator>(Dim a, Dim b) { return b < a; }
inline bool operator<=(Dim a, Dim b) { return !(b < a); }
inline bool operator>=(Dim a, Dim b) { return !(a < b); }
inline Dim CeilDiv(Dim a, Dim b) { return -(-a / b); }
inline Dim RoundUp(Dim a, Dim b) { return CeilDiv(a, b) * b; }

using Shape = std::vector<Dim>;

Dim Product(Span<Dim> dims);
Shape ToShape(Span<int64_t> extents);
Extents Hints(Span<Dim> dims);
Extents Pin(Span<Dim> dims);
bool IsStatic(Span<Dim> dims);
bool SameShape(Span<Dim> a, Span<Dim> b);
// By the hints, as the user would see it: "1x3x224x224".
std::string FormatShape(Span<Dim> shape);

// Owns the expressions and guards of one compiled graph, and must outlive its Dims. Once compiling
// has ended it is only read, and may be shared between threads.
class SymbolTable {
 public:
  SymbolTable();
  ~SymbolTable();
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;

  Dim NewSymbol(int64_t hint, std::string name);
  // Takes the symbols' values in the order of their creation and gives those of all expressions,
  // for Dim::In. Empty if a guard fails.
  std::optional<std::vector<int64_t>> Evaluate(Span<int64_t> symbols) const;
  // The symbols' hints, in the order of their creation.
  std::vector<int64_t> hints() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace onnxcl
