#include "runtime/base/dim.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "runtime/base/error.h"

namespace onnxcl {
namespace {

// A sum of coefficients times products of atoms. Atoms are node ids, ascending.
using Monomial = std::vector<int>;
using Polynomial = std::map<Monomial, int64_t>;

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
// Expressions past these are pinned, so that a hostile model cannot make them explode.
constexpr size_t kMostTerms = 64;
constexpr size_t kHighestDegree = 16;

int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a > 0 ? kHighest : -kHighest;
}

int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a > 0) == (b > 0) ? kHighest : -kHighest;
}

bool IsSaturated(int64_t value) { return value >= kHighest || value <= -kHighest; }

int64_t FloorDivide(int64_t a, int64_t b) {
  if (b == -1) return SaturatingMultiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

struct DimNode {
  enum class Kind { kSymbol, kQuotient, kPolynomial };

  Kind kind;
  SymbolTable::State* table = nullptr;
  int id = 0;
  int64_t hint = 0;
  // What the node equals; for an atom, the atom alone.
  Polynomial terms;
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
  std::vector<int64_t> hints;
  std::map<Polynomial, const DimNode*> polynomials;
  std::map<std::pair<DimKey, DimKey>, const DimNode*> quotients;
  std::vector<Guard> guards;
  std::set<std::tuple<DimKey, DimKey, bool>> guarded;
};

struct DimAlgebra {
  using State = SymbolTable::State;

  static Dim Of(const DimNode& node) {
    Dim dim(node.hint);
    dim.node_ = &node;
    return dim;
  }

  static State::DimKey Key(Dim a) { return {a.node_ == nullptr ? -1 : a.node_->id, a.hint_}; }
  static State& Table(Dim a, Dim b) { return *(a.node_ != nullptr ? a : b).node_->table; }

  static Polynomial Terms(Dim a) {
    return a.node_ != nullptr ? a.node_->terms : Polynomial{{Monomial{}, a.hint_}};
  }

  static const DimNode& Insert(State& table, DimNode node) {
    node.table = &table;
    node.id = static_cast<int>(table.nodes.size());
    if (node.kind != DimNode::Kind::kPolynomial) node.terms = {{Monomial{node.id}, 1}};
    const DimNode& stored = table.nodes.emplace_back(std::move(node));
    table.polynomials[stored.terms] = &stored;
    return stored;
  }

  template <typename AtomValue>
  static int64_t Sum(const Polynomial& terms, const AtomValue& value_of) {
    int64_t sum = 0;
    for (const auto& [atoms, coefficient] : terms) {
      int64_t product = coefficient;
      for (const int atom : atoms) product = SaturatingMultiply(product, value_of(atom));
      if (IsSaturated(product)) return product;
      sum = SaturatingAdd(sum, product);
    }
    return sum;
  }

  static Dim Intern(State& table, Polynomial terms) {
    std::erase_if(terms, [](const auto& term) { return term.second == 0; });
    const int64_t hint = Sum(terms, [&](int atom) { return table.nodes[atom].hint; });
    if (terms.empty() || terms.rbegin()->first.empty()) return hint;
    if (const auto known = table.polynomials.find(terms); known != table.polynomials.end()) {
      return Of(*known->second);
    }
    return Of(Insert(table, {.kind = DimNode::Kind::kPolynomial, .hint = hint, .terms = terms}));
  }

  // The result of arithmetic on a and b, which are pinned if it is unwieldy.
  static Dim Finish(Dim a, Dim b, Polynomial terms, int64_t hint) {
    const bool unwieldy = std::any_of(terms.begin(), terms.end(), [](const auto& term) {
      return IsSaturated(term.second) || term.first.size() > kHighestDegree;
    });
    if (!unwieldy && !IsSaturated(hint) && terms.size() <= kMostTerms) {
      const Dim result = Intern(Table(a, b), std::move(terms));
      if (result.hint_ == hint) return result;
    }
    a.Pin();
    b.Pin();
    return hint;
  }

  static Dim Quotient(State& table, Dim a, Dim b) {
    const DimNode*& node = table.quotients[{Key(a), Key(b)}];
    if (node == nullptr) {
      node = &Insert(table, {.kind = DimNode::Kind::kQuotient,
                             .hint = FloorDivide(a.hint_, b.hint_),
                             .numerator = a,
                             .denominator = b});
    }
    return Of(*node);
  }

  // Takes out the terms that a one-term divisor divides, and leaves a quotient of the rest.
  static Dim Divide(Dim a, Dim b) {
    State& table = Table(a, b);
    const Polynomial divisor = Terms(b);
    if (divisor.size() != 1) return DivideBySum(a, b);
    const auto& [factors, scale] = *divisor.begin();
    Polynomial whole;
    Polynomial rest;
    for (const auto& [atoms, coefficient] : Terms(a)) {
      if (coefficient % scale == 0 &&
          std::includes(atoms.begin(), atoms.end(), factors.begin(), factors.end())) {
        Monomial left;
        std::set_difference(atoms.begin(), atoms.end(), factors.begin(), factors.end(),
                            std::back_inserter(left));
        whole[left] = coefficient / scale;
      } else if (atoms.empty() && factors.empty()) {
        whole[atoms] = FloorDivide(coefficient, scale);
        rest[atoms] = (coefficient % scale + scale) % scale;
      } else {
        rest[atoms] = coefficient;
      }
    }
    const Dim remainder = Intern(table, rest);
    const bool done = remainder.is_constant() && (b.is_constant() || remainder.hint_ == 0);
    return Intern(table, whole) + (done ? Dim(0) : Quotient(table, remainder, b));
  }

  // Reshapes mostly divide a constant multiple of a sum by that sum.
  static Dim DivideBySum(Dim a, Dim b) {
    const int64_t ratio = FloorDivide(a.hint_, b.hint_);
    return Same(b * ratio, a) ? Dim(ratio) : Quotient(Table(a, b), a, b);
  }

  static bool Guard(Dim a, Dim b, bool is_equality) {
    const bool holds = is_equality ? a.hint_ == b.hint_ : a.hint_ < b.hint_;
    if (a.node_ == b.node_) return holds;
    State& table = Table(a, b);
    if (table.guarded.emplace(Key(a), Key(b), is_equality).second) {
      table.guards.push_back({a, b, is_equality, holds});
    }
    return holds;
  }
};

int64_t Dim::Pin() const {
  DimAlgebra::Guard(*this, hint_, true);
  return hint_;
}

int64_t Dim::In(Span<int64_t> values) const { return is_constant() ? hint_ : values[node_->id]; }

std::string Dim::ToString() const {
  if (is_constant()) return absl::StrCat(hint_);
  if (node_->kind == DimNode::Kind::kSymbol) return node_->name;
  if (node_->kind == DimNode::Kind::kQuotient) {
    return absl::StrCat("(", node_->numerator.ToString(), "/", node_->denominator.ToString(), ")");
  }
  std::string text;
  for (const auto& [atoms, coefficient] : node_->terms) {
    absl::StrAppend(&text, text.empty() ? "(" : "+", coefficient);
    for (const int atom : atoms) {
      absl::StrAppend(&text, "*", DimAlgebra::Of(node_->table->nodes[atom]).ToString());
    }
  }
  return text + ")";
}

bool Dim::IsMultipleOf(int64_t factor) const {
  if (is_constant()) return hint_ % factor == 0;
  return std::all_of(node_->terms.begin(), node_->terms.end(),
                     [&](const auto& term) { return term.second % factor == 0; });
}

Dim operator+(Dim a, Dim b) {
  const int64_t hint = SaturatingAdd(a.hint_, b.hint_);
  if (a.is_constant() && b.is_constant()) return hint;
  Polynomial terms = DimAlgebra::Terms(a);
  for (const auto& [atoms, coefficient] : DimAlgebra::Terms(b)) {
    terms[atoms] = SaturatingAdd(terms[atoms], coefficient);
  }
  return DimAlgebra::Finish(a, b, std::move(terms), hint);
}

Dim operator*(Dim a, Dim b) {
  const int64_t hint = SaturatingMultiply(a.hint_, b.hint_);
  if (a.is_constant() && b.is_constant()) return hint;
  if (Same(a, 1)) return b;
  if (Same(b, 1)) return a;
  Polynomial terms;
  const Polynomial right = DimAlgebra::Terms(b);
  for (const auto& [atoms_a, coefficient_a] : DimAlgebra::Terms(a)) {
    for (const auto& [atoms_b, coefficient_b] : right) {
      Monomial atoms;
      std::merge(atoms_a.begin(), atoms_a.end(), atoms_b.begin(), atoms_b.end(),
                 std::back_inserter(atoms));
      terms[atoms] = SaturatingAdd(terms[atoms], SaturatingMultiply(coefficient_a, coefficient_b));
    }
  }
  return DimAlgebra::Finish(a, b, std::move(terms), hint);
}

Dim operator/(Dim a, Dim b) {
  ONNXCL_REQUIRE(b != 0, "division by zero in shape arithmetic");
  if (a.is_constant() && b.is_constant()) return FloorDivide(a.hint_, b.hint_);
  if (b.is_constant() && b.hint_ < 0) return -a / -b;
  constexpr int64_t kLargestSymbolicDivisor = kHighest / 2;
  if (b.hint_ < 0 || b.hint_ > kLargestSymbolicDivisor) return FloorDivide(a.Pin(), b.Pin());
  return DimAlgebra::Divide(a, b);
}

bool operator==(Dim a, Dim b) { return DimAlgebra::Guard(a, b, true); }
bool operator<(Dim a, Dim b) { return DimAlgebra::Guard(a, b, false); }

Dim Product(Span<Dim> dims) {
  Dim product = 1;
  for (const Dim dim : dims) product *= dim;
  return product;
}

Shape ToShape(Span<int64_t> extents) { return {extents.begin(), extents.end()}; }

Extents Hints(Span<Dim> dims) {
  Extents extents;
  for (const Dim dim : dims) extents.push_back(dim.hint());
  return extents;
}

Extents Pin(Span<Dim> dims) {
  for (const Dim dim : dims) dim.Pin();
  return Hints(dims);
}

bool IsStatic(Span<Dim> dims) {
  return std::all_of(dims.begin(), dims.end(), [](Dim dim) { return dim.is_constant(); });
}

bool SameShape(Span<Dim> a, Span<Dim> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Dim x, Dim y) { return Same(x, y); });
}

std::string FormatShape(Span<Dim> shape) { return FormatExtents(Hints(shape)); }

SymbolTable::SymbolTable() : state_(std::make_unique<State>()) {}
SymbolTable::~SymbolTable() = default;

Dim SymbolTable::NewSymbol(int64_t hint, std::string name) {
  state_->hints.push_back(hint);
  return DimAlgebra::Of(DimAlgebra::Insert(
      *state_, {.kind = DimNode::Kind::kSymbol, .hint = hint, .name = std::move(name)}));
}

std::vector<int64_t> SymbolTable::hints() const { return state_->hints; }

std::optional<std::vector<int64_t>> SymbolTable::Evaluate(Span<int64_t> symbols) const {
  ONNXCL_ASSERT(symbols.size() == state_->hints.size());
  std::vector<int64_t> values;
  values.reserve(state_->nodes.size());
  size_t next_symbol = 0;
  for (const DimNode& node : state_->nodes) {
    if (node.kind == DimNode::Kind::kSymbol) {
      values.push_back(symbols[next_symbol++]);
    } else if (node.kind == DimNode::Kind::kQuotient) {
      const int64_t denominator = node.denominator.In(values);
      if (denominator == 0) return std::nullopt;
      values.push_back(FloorDivide(node.numerator.In(values), denominator));
    } else {
      values.push_back(DimAlgebra::Sum(node.terms, [&](int atom) { return values[atom]; }));
      if (IsSaturated(values.back()) && values.back() != node.hint) return std::nullopt;
    }
  }
  for (const State::Guard& guard : state_->guards) {
    const int64_t a = guard.a.In(values);
    const int64_t b = guard.b.In(values);
    if ((guard.is_equality ? a == b : a < b) != guard.holds) return std::nullopt;
  }
  return values;
}

}  // namespace onnxcl
