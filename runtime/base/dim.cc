#include "runtime/base/dim.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "runtime/base/dim_node.h"
#include "runtime/base/error.h"

namespace onnxcl {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
// Expressions past these are pinned, so that a hostile model cannot make them explode.
constexpr size_t kMostTerms = 64;
constexpr size_t kHighestDegree = 16;
constexpr int64_t kNominalSize = 256;
// Past any tensor's size, and low enough for callers to scale an estimate without overflow.
constexpr int64_t kLargestEstimate = int64_t{1} << 44;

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

int64_t SaturatingBitCeil(int64_t a) {
  if (a > kHighest / 2) return kHighest;
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(a, 1)));
}

}  // namespace

SizeClass SizeClassOf(int64_t size) {
  if (size < 2) return {std::numeric_limits<int64_t>::min(), 1, 1};
  const auto exponent = static_cast<int>(std::bit_width(static_cast<uint64_t>(size)) - 1) / 2 * 2;
  const int64_t power = int64_t{1} << exponent;
  if (power > kHighest / 4) return {power, kHighest, power};
  return {std::max<int64_t>(power, 2), 4 * power - 1, 2 * power};
}

struct DimAlgebra {
  using State = SymbolTable::State;

  static Dim Of(const DimNode& node) {
    Dim dim(node.actual);
    dim.node_ = &node;
    return dim;
  }

  static State::DimKey Key(Dim a) { return {a.node_ == nullptr ? -1 : a.node_->id, a.actual_}; }
  static State& Table(Dim a, Dim b) { return *(a.node_ != nullptr ? a : b).node_->table; }

  static Polynomial Terms(Dim a) {
    return a.node_ != nullptr ? a.node_->terms : Polynomial{{Monomial{}, a.actual_}};
  }

  // One estimate of a new node, from those of its parts.
  static int64_t ValueAt(const DimNode& node, int64_t DimNode::*estimate, int64_t if_symbol) {
    if (node.kind == DimNode::Kind::kSymbol) return if_symbol;
    if (node.kind == DimNode::Kind::kPolynomial) {
      return Sum(node.terms, [&](int atom) { return node.table->nodes[atom].*estimate; });
    }
    const auto of = [&](Dim a) { return a.is_constant() ? a.actual_ : a.node_->*estimate; };
    if (node.kind == DimNode::Kind::kBitCeil) return SaturatingBitCeil(of(node.numerator));
    return FloorDivide(of(node.numerator), std::max<int64_t>(of(node.denominator), 1));
  }

  static void GuardClasses(const DimNode& root) {
    State& table = *root.table;
    for (std::vector<int> pending = {root.id}; !pending.empty();) {
      DimNode& node = table.nodes[pending.back()];
      pending.pop_back();
      if (node.is_classed) continue;
      table.RequireOpen();
      node.is_classed = true;
      for (const auto& term : node.terms) {
        pending.insert(pending.end(), term.first.begin(), term.first.end());
      }
      for (const Dim part : {node.numerator, node.denominator}) {
        if (!part.is_constant()) pending.push_back(part.node_->id);
      }
    }
  }

  static const DimNode& Insert(State& table, DimNode node) {
    table.RequireOpen();
    node.table = &table;
    node.typical = ValueAt(node, &DimNode::typical, SizeClassOf(node.actual).typical);
    node.nominal = ValueAt(node, &DimNode::nominal, kNominalSize);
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
    const int64_t actual = Sum(terms, [&](int atom) { return table.nodes[atom].actual; });
    if (terms.empty() || terms.rbegin()->first.empty()) return actual;
    if (const auto known = table.polynomials.find(terms); known != table.polynomials.end()) {
      return Of(*known->second);
    }
    return Of(
        Insert(table, {.kind = DimNode::Kind::kPolynomial, .actual = actual, .terms = terms}));
  }

  // The result of arithmetic on a and b, which are pinned if it is unwieldy.
  static Dim Finish(Dim a, Dim b, Polynomial terms, int64_t actual) {
    const bool unwieldy = std::any_of(terms.begin(), terms.end(), [](const auto& term) {
      return IsSaturated(term.second) || term.first.size() > kHighestDegree;
    });
    if (!unwieldy && !IsSaturated(actual) && terms.size() <= kMostTerms) {
      const Dim result = Intern(Table(a, b), std::move(terms));
      if (result.actual_ == actual) return result;
    }
    a.Pin();
    b.Pin();
    return actual;
  }

  static Dim Quotient(State& table, Dim a, Dim b) {
    table.RequireOpen();
    const DimNode*& node = table.quotients[{Key(a), Key(b)}];
    if (node == nullptr) {
      node = &Insert(table, {.kind = DimNode::Kind::kQuotient,
                             .actual = FloorDivide(a.actual_, b.actual_),
                             .numerator = a,
                             .denominator = b});
    }
    return Of(*node);
  }

  static Dim NewBitCeil(Dim a) {
    State& table = *a.node_->table;
    table.RequireOpen();
    const DimNode*& node = table.bit_ceils[Key(a)];
    if (node == nullptr) {
      node = &Insert(table, {.kind = DimNode::Kind::kBitCeil,
                             .actual = SaturatingBitCeil(a.actual_),
                             .numerator = a});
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
    const bool done = remainder.is_constant() && (b.is_constant() || remainder.actual_ == 0);
    return Intern(table, whole) + (done ? Dim(0) : Quotient(table, remainder, b));
  }

  // Reshapes mostly divide a constant multiple of a sum by that sum.
  static Dim DivideBySum(Dim a, Dim b) {
    const int64_t ratio = FloorDivide(a.actual_, b.actual_);
    return Same(b * ratio, a) ? Dim(ratio) : Quotient(Table(a, b), a, b);
  }

  static bool Guard(Dim a, Dim b, bool is_equality) {
    const bool holds = is_equality ? a.actual_ == b.actual_ : a.actual_ < b.actual_;
    if (a.node_ == b.node_) return holds;
    State& table = Table(a, b);
    table.RequireOpen();
    if (table.guarded.emplace(Key(a), Key(b), is_equality).second) {
      table.guards.push_back({a, b, is_equality, holds});
    }
    return holds;
  }
};

int64_t Dim::Pin() const {
  DimAlgebra::Guard(*this, actual_, true);
  return actual_;
}

int64_t Dim::In(Span<int64_t> values) const { return is_constant() ? actual_ : values[node_->id]; }

int64_t Dim::Estimate(bool by_class) const {
  if (by_class) DimAlgebra::GuardClasses(*node_);
  const int64_t estimate = by_class ? node_->typical : node_->nominal;
  // An extent such as n - 400 does not exist at every size.
  if (estimate < 1 && *this > 0) return 1;
  return std::clamp(estimate, -kLargestEstimate, kLargestEstimate);
}

bool Dim::IsMultipleOf(int64_t factor) const {
  if (is_constant()) return actual_ % factor == 0;
  return std::all_of(node_->terms.begin(), node_->terms.end(),
                     [&](const auto& term) { return term.second % factor == 0; });
}

Dim operator+(Dim a, Dim b) {
  const int64_t actual = SaturatingAdd(a.actual_, b.actual_);
  if (a.is_constant() && b.is_constant()) return actual;
  Polynomial terms = DimAlgebra::Terms(a);
  for (const auto& [atoms, coefficient] : DimAlgebra::Terms(b)) {
    terms[atoms] = SaturatingAdd(terms[atoms], coefficient);
  }
  return DimAlgebra::Finish(a, b, std::move(terms), actual);
}

Dim operator*(Dim a, Dim b) {
  const int64_t actual = SaturatingMultiply(a.actual_, b.actual_);
  if (a.is_constant() && b.is_constant()) return actual;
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
  return DimAlgebra::Finish(a, b, std::move(terms), actual);
}

Dim operator/(Dim a, Dim b) {
  ONNXCL_REQUIRE(b != 0, "division by zero in shape arithmetic");
  if (a.is_constant() && b.is_constant()) return FloorDivide(a.actual_, b.actual_);
  if (b.is_constant() && b.actual_ < 0) return -a / -b;
  constexpr int64_t kLargestSymbolicDivisor = kHighest / 2;
  if (b < 0 || b > kLargestSymbolicDivisor) return FloorDivide(a.Pin(), b.Pin());
  return DimAlgebra::Divide(a, b);
}

Dim BitCeil(Dim a) {
  return a.is_constant() ? SaturatingBitCeil(a.actual_) : DimAlgebra::NewBitCeil(a);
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

Extents Actuals(Span<Dim> dims) {
  Extents extents;
  for (const Dim dim : dims) extents.push_back(dim.actual());
  return extents;
}

Extents Pin(Span<Dim> dims) {
  for (const Dim dim : dims) dim.Pin();
  return Actuals(dims);
}

bool IsStatic(Span<Dim> dims) {
  return std::all_of(dims.begin(), dims.end(), [](Dim dim) { return dim.is_constant(); });
}

bool SameShape(Span<Dim> a, Span<Dim> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Dim x, Dim y) { return Same(x, y); });
}

std::string FormatShape(Span<Dim> shape) { return FormatExtents(Actuals(shape)); }

SymbolTable::SymbolTable() : state_(std::make_unique<State>()) {}
SymbolTable::~SymbolTable() = default;

Dim SymbolTable::NewSymbol(int64_t actual, std::string name) {
  state_->RequireOpen();
  state_->actuals.push_back(actual);
  return DimAlgebra::Of(DimAlgebra::Insert(
      *state_, {.kind = DimNode::Kind::kSymbol, .actual = actual, .name = std::move(name)}));
}

void SymbolTable::Freeze() { state_->frozen = true; }

std::vector<int64_t> SymbolTable::ActualValues() const { return Evaluate(state_->actuals).value(); }

std::optional<std::vector<int64_t>> SymbolTable::Evaluate(Span<int64_t> symbols,
                                                          std::string* failure) const {
  const auto fail = [&](const auto& describe) {
    if (failure != nullptr) *failure = describe();
    return std::nullopt;
  };
  ONNXCL_ASSERT(symbols.size() == state_->actuals.size());
  std::vector<int64_t> values;
  values.reserve(state_->nodes.size());
  size_t next_symbol = 0;
  for (const DimNode& node : state_->nodes) {
    if (node.kind == DimNode::Kind::kSymbol) {
      values.push_back(symbols[next_symbol++]);
      const SizeClass sizes = SizeClassOf(node.actual);
      if (!node.is_classed || (values.back() >= sizes.first && values.back() <= sizes.last))
        continue;
      return fail([&] {
        return absl::StrCat(node.name, " is ", values.back(), ", outside the size class ",
                            sizes.first < 0 ? "up" : absl::StrCat(sizes.first), " to ", sizes.last);
      });
    } else if (node.kind == DimNode::Kind::kQuotient) {
      const int64_t denominator = node.denominator.In(values);
      if (denominator == 0) return fail([&] { return node.denominator.ToString() + " is 0"; });
      values.push_back(FloorDivide(node.numerator.In(values), denominator));
    } else if (node.kind == DimNode::Kind::kBitCeil) {
      values.push_back(SaturatingBitCeil(node.numerator.In(values)));
    } else {
      values.push_back(DimAlgebra::Sum(node.terms, [&](int atom) { return values[atom]; }));
      if (IsSaturated(values.back()) && values.back() != node.actual) {
        return fail([&] { return DimAlgebra::Of(node).ToString() + " overflows"; });
      }
    }
  }
  for (const State::Guard& guard : state_->guards) {
    const int64_t a = guard.a.In(values);
    const int64_t b = guard.b.In(values);
    if ((guard.is_equality ? a == b : a < b) == guard.holds) continue;
    const char* if_true = guard.is_equality ? " == " : " < ";
    const char* if_false = guard.is_equality ? " != " : " >= ";
    return fail([&] {
      return absl::StrCat("the guard ", guard.a.ToString(), guard.holds ? if_true : if_false,
                          guard.b.ToString(), " fails for ", a, " and ", b);
    });
  }
  return values;
}

}  // namespace onnxcl
