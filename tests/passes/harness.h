#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "ops/reference/evaluate.h"
#include "runtime/ir/builder.h"
#include "runtime/ir/verify.h"
#include "runtime/passes/optimize.h"

namespace onnxcl::passes {

// Builds a graph with seeded data, optimises it, and compares its results before and after.
class PassTest : public testing::Test {
 protected:
  using Value = ir::Value;

  Tensor Random(DType dtype, const Extents& extents, double low, double high) {
    Tensor tensor(dtype, extents);
    std::uniform_real_distribution<double> distribution(low, high);
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetDouble(i, distribution(random_));
    return tensor;
  }

  Value Input(const Shape& shape, DType dtype = DType::kFloat32, double low = -1, double high = 1) {
    inputs_.push_back(Random(dtype, Actuals(shape), low, high));
    return b.Input(dtype, shape);
  }

  Value Weights(const Extents& extents, DType dtype = DType::kFloat32, double low = -1,
                double high = 1) {
    return b.Constant(Random(dtype, extents, low, high));
  }

  Dim Symbol(int64_t actual) { return graph.symbols()->NewSymbol(actual, "n"); }
  Value Float(const ir::Expr& formula) { return b.Map(DType::kFloat32, formula); }
  Value Add(Value x, Value y) { return Float(ir::Read(x) + ir::Read(y)); }
  Value Mul(Value x, Value y) { return Float(ir::Read(x) * ir::Read(y)); }
  Value Relu(Value x) { return Float(ir::Max(ir::Read(x), 0)); }

  std::vector<Tensor> Evaluate() {
    const std::vector<int64_t> dims = graph.symbols()->ActualValues();
    return reference::EvaluateGraph(graph, inputs_, dims);
  }

  // `tolerance` is relative to each float output's largest element, and in steps for integers.
  void OptimizeAndCompare(std::vector<Value> outputs, double tolerance = 1e-5) {
    graph.outputs = std::move(outputs);
    const std::vector<Tensor> expected = Evaluate();
    Optimize(graph, options, [](std::string_view, ir::Graph& changed) { ir::Verify(changed); });
    for (Value node : graph.Schedule()) {
      EXPECT_FALSE(node->Is<ir::QuantizeOp>() || node->Is<ir::DequantizeOp>());
    }
    const std::vector<Tensor> actual = Evaluate();
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(actual[i].dtype(), expected[i].dtype());
      ASSERT_EQ(actual[i].extents(), expected[i].extents());
      double largest = 0;
      for (const double x : expected[i].ToDoubles()) largest = std::max(largest, std::abs(x));
      const double allowed = IsFloat(expected[i].dtype()) ? tolerance * largest : tolerance;
      for (int64_t j = 0; j < expected[i].size(); ++j) {
        ASSERT_NEAR(actual[i].GetDouble(j), expected[i].GetDouble(j), allowed) << Listing();
      }
    }
  }

  // The nodes that compute something in every run.
  std::vector<Value> Kernels() {
    std::vector<Value> kernels = graph.Schedule();
    std::erase_if(kernels, [](Value node) {
      return node->is_constant || node->is_view() || node->Is<ir::InputOp>() ||
             node->Is<ir::ConcatOp>();
    });
    return kernels;
  }

  // Such as "Conv Map".
  std::string KernelNames() {
    std::string names;
    for (Value node : Kernels()) names += (names.empty() ? "" : " ") + std::string(Name(node->op));
    return names;
  }

  std::string Listing() { return ir::ToString(graph); }

  ir::Graph graph{reference::Evaluate};
  ir::Builder b{graph};
  ModelOptions options;

 private:
  std::mt19937 random_{1};
  std::vector<Tensor> inputs_;
};

}  // namespace onnxcl::passes
