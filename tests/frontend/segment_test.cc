// What the interpreter asks of a backend: how often it compiles, and what it keeps for itself.

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "onnxcl_schema.pb.h"
#include "ops/reference/evaluate.h"
#include "ops/reference/reference_backend.h"
#include "runtime/interpreter/model_program.h"

namespace onnxcl::interpreter {
namespace {

class CountingBackend : public reference::ReferenceBackend {
 public:
  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> graph) override {
    ++compiles;
    last_graph = ir::ToString(*graph);
    if (asks_class) graph->outputs[0]->size().hint();
    for (ir::Value node : graph->Schedule()) {
      if (const auto* constant = node->As<ir::ConstantOp>())
        weight_ids.push_back(constant->tensor.weight_id());
    }
    graph->symbols()->Freeze();
    return ReferenceBackend::Compile(std::move(graph));
  }

  void NoteRecompilation(const std::string& cause) override { causes.push_back(cause); }

  bool asks_class = false;
  Extents weight_ids;
  int compiles = 0;
  std::vector<std::string> causes;
  std::string last_graph;
};

// The model has a float input "x" of n x 3, a constant "w" of 512 x 3, and an output "y".
class SegmentTest : public testing::Test {
 protected:
  SegmentTest() {
    model_.set_ir_version(10);
    model_.add_opset_import()->set_version(21);
    pb::GraphProto& graph = *model_.mutable_graph();
    pb::ValueInfoProto& input = *graph.add_input();
    input.set_name("x");
    pb::TensorShapeProto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
    shape.add_dim()->set_dim_param("n");
    shape.add_dim()->set_dim_value(3);
    graph.add_output()->set_name("y");
    pb::TensorProto& weights = *graph.add_initializer();
    weights.set_name("w");
    weights.set_data_type(pb::TensorProto::FLOAT);
    weights.add_dims(512);
    weights.add_dims(3);
    weights.set_raw_data(std::string(sizeof(float) * 512 * 3, '\0'));
  }

  void AddNode(const std::string& output, const std::string& op, Span<std::string> inputs) {
    pb::NodeProto& node = *model_.mutable_graph()->add_node();
    node.set_op_type(op);
    node.add_output(output);
    for (const std::string& input : inputs) node.add_input(input);
  }

  void Load() {
    bytes_ = model_.SerializeAsString();
    const Bytes bytes = {reinterpret_cast<const std::byte*>(bytes_.data()), bytes_.size()};
    program_ = ModelProgram::Load({.bytes = bytes}, {}, reference::Evaluate);
  }

  // The first `ones` elements are 1, the others 0.
  Tensor Run(int64_t rows, ir::Backend& backend, int64_t ones = 0) const {
    Tensor x(DType::kFloat32, {rows, 3});
    for (int64_t i = 0; i < ones; ++i) x.SetInt(i, 1);
    return program_->Run({x}, {true}, backend)[0].tensor;
  }

  pb::ModelProto model_;
  std::string bytes_;
  std::unique_ptr<ModelProgram> program_;
  CountingBackend backend_;
};

TEST_F(SegmentTest, OneCompilationServesAllSizesUnlessAChoiceAsks) {
  AddNode("y", "Relu", {"x"});
  Load();
  for (int64_t rows = 2; rows < 5000; rows += rows / 2)
    EXPECT_EQ(Run(rows, backend_).size(), rows * 3);
  EXPECT_EQ(backend_.compiles, 1);
  Run(1, backend_);
  EXPECT_EQ(
      backend_.causes,
      (std::vector<std::string>{
          "compiling again from node 'y' (Relu): 'x' has 1 at axis 0, not a size of 2 or more"}));
}

TEST_F(SegmentTest, CompilesOnceForEachClassThatAChoiceAskedFor) {
  AddNode("y", "Relu", {"x"});
  Load();
  backend_.asks_class = true;
  for (int64_t rows = 16; rows < 256; ++rows) Run(rows, backend_);
  Run(20, backend_);
  EXPECT_EQ(backend_.compiles, 2);
  EXPECT_EQ(backend_.causes,
            (std::vector<std::string>{
                "compiling again from node 'y' (Relu): n is 64, outside the size class 16 to 63"}));
}

TEST_F(SegmentTest, WeightsKeepTheirIdsAcrossPlansAndLoads) {
  AddNode("y", "Concat", {"x", "w"});
  pb::AttributeProto& axis = *model_.mutable_graph()->mutable_node(0)->add_attribute();
  axis.set_name("axis");
  axis.set_i(0);
  Load();
  Run(1, backend_);
  Run(2, backend_);
  Load();
  Run(2, backend_);
  EXPECT_EQ(backend_.weight_ids, (Extents{1, 1, 1}));
}

TEST_F(SegmentTest, SizesFromDataStaySymbolicAndFixedOnesStayFixed) {
  AddNode("shape", "Shape", {"x"});
  AddNode("places", "NonZero", {"x"});
  AddNode("count", "Size", {"places"});
  AddNode("y", "Expand", {"count", "shape"});
  Load();
  Run(8, backend_, 2);
  const int warm = backend_.compiles;
  for (int64_t ones = 3; ones < 20; ++ones) {
    const Tensor y = Run(ones + 5, backend_, ones);
    EXPECT_EQ(y.extents(), (Extents{ones + 5, 3}));
    EXPECT_EQ(y.GetInt(0), 2 * ones);
  }
  EXPECT_EQ(backend_.compiles, warm);
  EXPECT_NE(backend_.last_graph.find(",3] = Broadcast"), std::string::npos) << backend_.last_graph;
}

TEST_F(SegmentTest, ShapeArithmeticNeedsNoBackend) {
  AddNode("shape", "Shape", {"x"});
  AddNode("y", "Mul", {"shape", "shape"});
  Load();
  EXPECT_EQ(Run(4, backend_).ToInts(), (Extents{16, 9}));
  EXPECT_EQ(Run(5, backend_).ToInts(), (Extents{25, 9}));
  EXPECT_EQ(backend_.compiles, 0);
}

TEST_F(SegmentTest, WritingToAnOutputLeavesTheModelAlone) {
  AddNode("y", "Identity", {"w"});
  Load();
  Run(2, backend_).SetInt(0, 9);
  EXPECT_EQ(Run(2, backend_).GetInt(0), 0);
}

TEST_F(SegmentTest, WeightsAreBorrowedFromTheModelsBytes) {
  AddNode("y", "Concat", {"x", "w"});
  pb::AttributeProto& axis = *model_.mutable_graph()->mutable_node(0)->add_attribute();
  axis.set_name("axis");
  axis.set_i(0);
  Load();
  const size_t weights = bytes_.find(std::string(1024, '\0'));
  std::fill_n(&bytes_[weights], 1024, '\x40');
  EXPECT_GT(Run(2, backend_).GetDouble(10), 3);
}

TEST_F(SegmentTest, ThreadsShareOneCompilation) {
  AddNode("y", "Neg", {"x"});
  Load();
  std::atomic<int> compiles = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      CountingBackend backend;
      for (int64_t rows = 2; rows < 30; ++rows) EXPECT_EQ(Run(rows, backend, 1).GetInt(0), -1);
      compiles += backend.compiles;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(compiles, 1);
}

}  // namespace
}  // namespace onnxcl::interpreter
