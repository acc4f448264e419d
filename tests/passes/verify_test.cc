#include <string>

#include "runtime/base/error.h"
#include "tests/passes/harness.h"

namespace onnxcl::passes {
namespace {

class VerifyTest : public PassTest {
 protected:
  void SetUp() override {
    x = Input({4, 6});
    product = b.MatMul(x, Weights({6, 8}));
    sum = Add(product, Input({8}));
    view = b.Reshape(sum, {32});
    graph.outputs = {view};
    ir::Verify(graph);
  }

  void ExpectFault(const std::string& words) {
    try {
      ir::Verify(graph);
      ADD_FAILURE() << "no fault in\n" << Listing();
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }

  Value x = nullptr;
  Value product = nullptr;
  Value sum = nullptr;
  Value view = nullptr;
};

TEST_F(VerifyTest, FindsACycle) {
  sum->inputs[0] = view;
  ExpectFault("depends on itself");
}

TEST_F(VerifyTest, FindsAViewOfAnotherType) {
  view->dtype = DType::kFloat16;
  ExpectFault("a view changes the type");
}

TEST_F(VerifyTest, FindsFactorsOfTwoTypes) {
  x->dtype = DType::kFloat16;
  ExpectFault("factors differ in type");
}

TEST_F(VerifyTest, FindsAReadOfADroppedInput) {
  sum->inputs.pop_back();
  ExpectFault("not among its inputs");
}

TEST_F(VerifyTest, FindsAReadThatDoesNotBroadcast) {
  sum->inputs[1] = x;
  ExpectFault("shape does not fit");
}

TEST_F(VerifyTest, FindsAnEpilogueWithoutItsResult) {
  product->epilogue = ir::FloatConstant(DType::kFloat32, 1);
  ExpectFault("lacks its primitive's result");
}

TEST_F(VerifyTest, FindsAConstantThatReadsAnInput) {
  product->is_constant = true;
  ExpectFault("(MatMul, from the graph): a constant reads");
}

TEST_F(VerifyTest, TheObserverSeesEachPassThatRuns) {
  options.disabled_passes = {"all"};
  std::string seen;
  Optimize(graph, options, [&](std::string_view pass, ir::Graph&) { (seen += pass) += ' '; });
  EXPECT_EQ(seen, "lowering expand_append expand_quantization precision ");
}

}  // namespace
}  // namespace onnxcl::passes
