#include "runtime/compiler/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/reference/evaluate.h"
#include "runtime/passes/optimize.h"

namespace onnxcl::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double RootMeanSquare(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::isfinite(value) ? value * value : 0;
  return std::sqrt(sum / static_cast<double>(std::max<size_t>(values.size(), 1)));
}

double FloatError(double result, double expected, double typical) {
  if (result == expected || (std::isnan(result) && std::isnan(expected))) return 0;
  if (!std::isfinite(result) || !std::isfinite(expected)) return kInfinity;
  return std::abs(result - expected) / (std::abs(expected) + typical);
}

}  // namespace

Tensor RandomTensor(DType dtype, Extents extents, std::mt19937_64& random) {
  Tensor tensor(dtype, std::move(extents));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto bits = static_cast<int64_t>(random() >> 40);
    if (IsFloat(dtype)) {
      tensor.SetDouble(i, static_cast<double>(bits) / (1 << 23) - 1);
    } else if (dtype == DType::kBool) {
      tensor.SetInt(i, bits % 2);
    } else {
      tensor.SetInt(i, bits % 256 - (IsSignedInteger(dtype) ? 128 : 0));
    }
  }
  return tensor;
}

Tensor Sketch::Random(DType dtype, Extents extents) {
  return RandomTensor(dtype, std::move(extents), random_);
}

ir::Value Sketch::RandomInput(DType dtype, const Shape& shape) {
  inputs_.push_back(Random(dtype, Actuals(shape)));
  return Input(dtype, shape);
}

ir::Value Sketch::RandomConstant(DType dtype, const Shape& shape) {
  return Constant(Random(dtype, Actuals(shape)));
}

ir::Value Sketch::GivenInput(Tensor tensor) {
  inputs_.push_back(std::move(tensor));
  return Input(inputs_.back().dtype(), ToShape(inputs_.back().extents()));
}

Dim Sketch::Symbol(int64_t value) { return graph().symbols()->NewSymbol(value, "n"); }

Instance::Instance(const Problem& problem)
    : graph(std::make_unique<ir::Graph>(reference::Evaluate)) {
  Sketch sketch(*graph, inputs);
  graph->outputs = {problem.build(sketch)};
  passes::Optimize(*graph, {.precision = problem.precision});
}

Tensor Instance::Reference() const {
  const SymbolTable& symbols = *graph->symbols();
  return reference::EvaluateGraph(*graph, inputs, symbols.ActualValues()).front();
}

double LargestError(const Tensor& result, const Tensor& expected) {
  if (result.dtype() != expected.dtype() || result.extents() != expected.extents()) {
    return kInfinity;
  }
  const bool is_float = IsFloat(expected.dtype());
  const std::vector<double> wanted = expected.ToDoubles();
  const double typical = RootMeanSquare(wanted);
  double largest = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (result.GetBits(i) == expected.GetBits(i)) continue;
    const double value = result.GetDouble(i);
    largest = std::max(largest, is_float ? FloatError(value, wanted[i], typical)
                                         : std::max(1.0, std::abs(value - wanted[i])));
  }
  return largest;
}

double AllowedError(DType dtype, Precision precision) {
  if (!IsFloat(dtype)) return 0;
  if (dtype == DType::kBFloat16) return 1.6e-2;
  if (precision == Precision::kFp16Fast) return 1e-2;
  return IsNarrowFloat(dtype) || precision != Precision::kFp32 ? 5e-3 : 2e-5;
}

double AllowedError(DType dtype, const Problem& problem) {
  return problem.is_requantized ? 1 : AllowedError(dtype, problem.precision);
}

}  // namespace onnxcl::compiler
