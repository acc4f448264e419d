#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/base/dim.h"
#include "runtime/base/error.h"

// What a symbol table holds. Only for the sources that implement dim.h.
namespace onnxcl {

// A sum of coefficients times products of atoms. Atoms are node ids, ascending.
using Monomial = std::vector<int>;
using Polynomial = std::map<Monomial, int64_t>;

struct DimNode {
  enum class Kind { kSymbol, kQuotient, kBitCeil, kPolynomial };

  Kind kind;
  SymbolTable::State* table = nullptr;
  int id = 0;
  int64_t actual = 0;
  // With every symbol at its class's typical size, and at kNominalSize.
  int64_t typical = 0;
  int64_t nominal = 0;
  // The classes of all its symbols are guarded.
  bool is_classed = false;
  // What the node equals; for an atom, the atom alone.
  Polynomial terms;
  // Also the operand of a kBitCeil.
  Dim numerator;
  Dim denominator;
  std::string name;
};

struct SymbolTable::State {
  using DimKey = std::pair<int, int64_t>;
  struct Guard {
    Dim a;
    Dim b;
    bool is_equality;  // Else a < b.
    bool holds;
  };

  std::deque<DimNode> nodes;
  std::vector<int64_t> actuals;
  std::map<Polynomial, const DimNode*> polynomials;
  std::map<std::pair<DimKey, DimKey>, const DimNode*> quotients;
  std::map<DimKey, const DimNode*> bit_ceils;
  std::vector<Guard> guards;
  std::set<std::tuple<DimKey, DimKey, bool>> guarded;
  bool frozen = false;

  void RequireOpen() const {
    if (frozen) Fail(ErrorKind::kInternal, "internal error: a finished plan's sizes were changed");
  }
};

}  // namespace onnxcl
