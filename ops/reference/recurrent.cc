#include <algorithm>

#include "ops/reference/primitives.h"

namespace onnxcl::reference {
namespace {

using Cell = ir::RecurrentOp::Cell;
using Vector = std::vector<double>;

Vector Row(const Tensor& tensor, int64_t row) {
  Vector values(tensor.extents().back());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = tensor.GetDouble(row * std::ssize(values) + i);
  }
  return values;
}

Vector operator+(Vector a, const Vector& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
  return a;
}

Vector operator*(Vector a, const Vector& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] *= b[i];
  return a;
}

Vector OneMinus(Vector a) {
  for (double& value : a) value = 1 - value;
  return a;
}

// One sequence in one direction.
class Sequence {
 public:
  Sequence(const Call& call, const ir::RecurrentOp& op, const Numbers& weights, int64_t direction,
           int64_t state_row)
      : call_(call),
        op_(op),
        units_(call.extents.back()),
        direction_(direction),
        weights_(&weights[direction * weights.size() / op.reversed.size()]),
        extra_(Row(call.inputs[4], direction)),
        h_(Row(call.inputs[2], state_row)),
        c_(op.cell == Cell::kLstm ? Row(call.inputs[3], state_row) : Vector(units_)) {}

  void Step(const Vector& gates) {
    if (op_.cell == Cell::kLstm) {
      StepLstm(gates);
    } else if (op_.cell == Cell::kGru) {
      StepGru(gates);
    } else {
      h_ = Activate(0, gates + Project(0, h_));
    }
  }

  const Vector& h() const { return h_; }
  const Vector& c() const { return c_; }

 private:
  void StepLstm(const Vector& gates) {
    const auto sum = [&](int gate) { return Part(gates, gate) + Project(gate, h_); };
    const Vector input = Activate(0, sum(0) + Part(extra_, 0) * c_);
    const Vector forget =
        op_.couple_input_forget ? OneMinus(input) : Activate(0, sum(2) + Part(extra_, 2) * c_);
    c_ = forget * c_ + input * Activate(1, sum(3));
    h_ = Activate(0, sum(1) + Part(extra_, 1) * c_) * Activate(2, c_);
  }

  void StepGru(const Vector& gates) {
    const Vector update = Activate(0, Part(gates, 0) + Project(0, h_));
    const Vector reset = Activate(0, Part(gates, 1) + Project(1, h_));
    const Vector memory = op_.linear_before_reset ? reset * (Project(2, h_) + Part(extra_, 0))
                                                  : Project(2, reset * h_) + Part(extra_, 0);
    h_ = OneMinus(update) * Activate(1, Part(gates, 2) + memory) + update * h_;
  }

  Vector Part(const Vector& all, int index) const {
    return {all.begin() + index * units_, all.begin() + (index + 1) * units_};
  }

  Vector Project(int gate, const Vector& state) const {
    Vector sums(units_);
    for (int64_t unit = 0; unit < units_; ++unit) {
      const Number* row = weights_ + (gate * units_ + unit) * units_;
      for (int64_t k = 0; k < units_; ++k) sums[unit] += row[k].real * state[k];
    }
    return sums;
  }

  Vector Activate(int function, Vector x) const {
    const size_t per_direction = op_.activations.size() / op_.reversed.size();
    Numbers numbers(units_);
    std::ranges::transform(x, numbers.begin(), Real);
    numbers = EvaluateFormula(call_, op_.activations[direction_ * per_direction + function],
                              {units_}, numbers);
    std::ranges::transform(numbers, x.begin(), &Number::real);
    return x;
  }

  const Call& call_;
  const ir::RecurrentOp& op_;
  int64_t units_;
  int64_t direction_;
  const Number* weights_;
  Vector extra_;
  Vector h_;
  Vector c_;
};

}  // namespace

Numbers Compute(const Call& call, const ir::RecurrentOp& op) {
  const int64_t steps = call.extents[0] - 2;
  const int64_t batch = call.extents[2];
  const int64_t rows = call.extents[1] * batch;
  const Numbers weights = LoadAll(call.inputs[1]);
  Numbers result(ElementCount(call.extents), Real(0));
  for (int64_t row = 0; row < rows; ++row) {
    const auto store = [&](int64_t step, const Vector& state) {
      std::ranges::transform(state, &result[(step * rows + row) * state.size()], Real);
    };
    const int64_t length = std::clamp<int64_t>(call.inputs[5].GetInt(row % batch), 0, steps);
    Sequence sequence(call, op, weights, row / batch, row);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t step = op.reversed[row / batch] ? length - 1 - i : i;
      sequence.Step(Row(call.inputs[0], step * rows + row));
      store(step, sequence.h());
    }
    store(steps, sequence.h());
    store(steps + 1, sequence.c());
  }
  return result;
}

}  // namespace onnxcl::reference
