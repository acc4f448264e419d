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

// The sizes for which kernels are chosen alike: 2 and 3, 4 to 15, 16 to 63, 64 to 255 and so on.
// Everything below 2 is one class. Those of a range follow by taking SizeClassOf(last + 1).
struct SizeClass {
  int64_t first;
  int64_t last;
  // Stands for them all: 2, 8, 32, 128 and so on.
  int64_t typical;
};
SizeClass SizeClassOf(int64_t size);

// An integer that is a constant, or an expression over the symbols of a SymbolTable together with
// its actual value for the inputs being compiled for.
//
// Comparisons answer from the actual values and record the answer in the table as a guard. What was
// compiled is reused for exactly those inputs that pass every guard, so code can treat a Dim as a
// plain number and stay correct. Since compiling learns of the inputs only through guards, any of
// those inputs would have given the same plan. Constant arithmetic saturates.
class Dim {
 public:
  Dim(int64_t value = 0) : actual_(value) {}

  bool is_constant() const { return node_ == nullptr; }
  // An estimate for choices such as a tile size: the value when each symbol has the typical size of
  // its class. Records those classes as guards. Exact for a constant, and positive if the Dim is.
  int64_t hint() const { return is_constant() ? actual_ : Estimate(/*by_class=*/true); }
  // As hint, with one middling size for all symbols, so that it ties a plan to no class.
  int64_t nominal() const { return is_constant() ? actual_ : Estimate(/*by_class=*/false); }
  // Records nothing, so no choice may follow from it: for messages, checks and test data.
  int64_t actual() const { return actual_; }
  // The value, guarded: any other value compiles anew.
  int64_t Pin() const;
  // Its value among those that SymbolTable::Evaluate returned.
  int64_t In(Span<int64_t> values) const;
  std::string ToString() const;

  friend Dim operator+(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  // Rounds towards minus infinity; throws on division by zero.
  friend Dim operator/(Dim a, Dim b);
  // The least power of two that is not below `a`.
  friend Dim BitCeil(Dim a);
  friend bool operator==(Dim a, Dim b);
  friend bool operator<(Dim a, Dim b);
  // These hold for all inputs and record no guard; false also means "not known".
  friend bool Same(Dim a, Dim b) { return a.node_ == b.node_ && a.actual_ == b.actual_; }
  bool IsMultipleOf(int64_t factor) const;

 private:
  friend class SymbolTable;
  friend struct DimAlgebra;

  int64_t Estimate(bool by_class) const;

  int64_t actual_;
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
Extents Actuals(Span<Dim> dims);
Extents Pin(Span<Dim> dims);
bool IsStatic(Span<Dim> dims);
bool SameShape(Span<Dim> a, Span<Dim> b);
// The actual extents, for messages: "1x3x224x224".
std::string FormatShape(Span<Dim> shape);

// Owns the expressions and guards of one compiled graph, and must outlive its Dims. Once frozen it
// may be shared between threads.
class SymbolTable {
 public:
  SymbolTable();
  ~SymbolTable();
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;

  Dim NewSymbol(int64_t actual, std::string name);
  // From now on a new guard or expression is an internal error.
  void Freeze();
  // Takes the symbols' values in the order of their creation and gives those of all expressions,
  // for Dim::In. Empty if a guard fails, which `failure` then describes.
  std::optional<std::vector<int64_t>> Evaluate(Span<int64_t> symbols,
                                               std::string* failure = nullptr) const;
  // Evaluate, for the inputs that were compiled for.
  std::vector<int64_t> ActualValues() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace onnxcl
