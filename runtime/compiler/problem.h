#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "runtime/ir/builder.h"

namespace onnxcl::compiler {

// Floats lie in -1..1, integers of up to 8 bits cover their type, and wider ones are small.
Tensor RandomTensor(DType dtype, Extents extents, std::mt19937_64& random);

// A Builder that also makes up seeded data.
class Sketch : public ir::Builder {
 public:
  Sketch(ir::Graph& graph, std::vector<Tensor>& inputs) : Builder(graph), inputs_(inputs) {}

  Tensor Random(DType dtype, Extents extents);
  ir::Value RandomInput(DType dtype, const Shape& shape);
  ir::Value RandomConstant(DType dtype, const Shape& shape);
  ir::Value GivenInput(Tensor tensor);
  // An extent that the plan must take as variable.
  Dim Symbol(int64_t value);

 private:
  std::vector<Tensor>& inputs_;
  std::mt19937_64 random_{1};
};

// A small computation whose answer the host reference can give.
struct Problem {
  std::string name;
  std::function<ir::Value(Sketch&)> build;
  Precision precision = Precision::kFp32;
  // The result is rounded to an integer from floats, and so may be one step off.
  bool is_requantized = false;
  // Left to the thorough self-test.
  bool is_extra = false;
  // The quick self-test runs it with just one of the variants, and the next such with another.
  bool takes_turns = false;
  // Also run with split sums, and with and without offset tables.
  bool tries_settings = false;
  // The thorough self-test runs it with every candidate.
  bool tries_candidates = false;
};

// A problem's optimised graph and its inputs, the same each time.
struct Instance {
  explicit Instance(const Problem& problem);

  Tensor Reference() const;

  std::unique_ptr<ir::Graph> graph;
  std::vector<Tensor> inputs;
};

// For floats, the largest difference relative to the element's size plus the tensor's typical size;
// for integers, the largest difference. Infinite if only one side is NaN or infinite somewhere.
double LargestError(const Tensor& result, const Tensor& expected);
// The LargestError that rounding can explain in a result of this type.
double AllowedError(DType dtype, Precision precision);
double AllowedError(DType dtype, const Problem& problem);

}  // namespace onnxcl::compiler
