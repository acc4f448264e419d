// The graphs that serve an input must not depend on the inputs that came before it.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "onnxcl_schema.pb.h"
#include "ops/reference/evaluate.h"
#include "ops/reference/reference_backend.h"
#include "runtime/interpreter/model_program.h"

namespace onnxcl::interpreter {
namespace {

// Writes down each graph that runs, with the hints that kernels would be chosen by.
class TracingBackend : public reference::ReferenceBackend {
 public:
  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> graph) override {
    ++compiles;
    std::string text = ir::ToString(*graph);
    if (asks_classes) text += FormatExtents(Hints(graph->outputs[0]->shape));
    auto executable = ReferenceBackend::Compile(std::move(graph));
    texts_[executable] = text;
    return executable;
  }

  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& executable,
                          const ir::GraphRun& run) override {
    trace += texts_.at(executable);
    return ReferenceBackend::Run(executable, run);
  }

  bool asks_classes = true;
  int compiles = 0;
  std::string trace;

 private:
  std::map<std::shared_ptr<const ir::Executable>, std::string> texts_;
};

pb::NodeProto& AddNode(pb::GraphProto& graph, const std::string& output, const std::string& op,
                       Span<std::string> inputs) {
  pb::NodeProto& node = *graph.add_node();
  node.set_op_type(op);
  node.add_output(output);
  for (const std::string& input : inputs) node.add_input(input);
  return node;
}

void AddConcat(pb::GraphProto& graph, const std::string& output, Span<std::string> inputs) {
  pb::AttributeProto& axis = *AddNode(graph, output, "Concat", inputs).add_attribute();
  axis.set_name("axis");
  axis.set_i(0);
}

// The model has two float vectors as inputs, "a" and "b", whose lengths are both named "n".
class HistoryTest : public testing::Test {
 protected:
  HistoryTest() {
    model_.set_ir_version(10);
    model_.add_opset_import()->set_version(21);
    for (const char* name : {"a", "b"}) {
      pb::ValueInfoProto& input = *graph_.add_input();
      input.set_name(name);
      input.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim()->set_dim_param("n");
    }
    graph_.add_output()->set_name("y");
  }

  std::unique_ptr<ModelProgram> Load() {
    bytes_ = model_.SerializeAsString();
    const Bytes bytes = {reinterpret_cast<const std::byte*>(bytes_.data()), bytes_.size()};
    return ModelProgram::Load({.bytes = bytes}, {}, reference::Evaluate);
  }

  static std::string Trace(const ModelProgram& program, TracingBackend& backend,
                           const Extents& lengths) {
    backend.trace.clear();
    program.Run({Tensor(DType::kFloat32, {lengths[0]}), Tensor(DType::kFloat32, {lengths[1]})},
                {true}, backend);
    return backend.trace;
  }

  void ExpectNoHistory() {
    std::vector<Extents> requests;
    std::map<Extents, std::string> alone;
    for (const int64_t a : {1, 2, 3, 4, 15, 16, 70}) {
      for (const int64_t b : {1, 3, 4, 15, 70}) {
        TracingBackend backend;
        requests.push_back({a, b});
        alone[{a, b}] = Trace(*Load(), backend, {a, b});
      }
    }
    std::mt19937 random(1);
    for (int order = 0; order < 4; ++order) {
      std::ranges::shuffle(requests, random);
      TracingBackend backend;
      const std::unique_ptr<ModelProgram> program = Load();
      for (const Extents& lengths : requests) {
        ASSERT_EQ(Trace(*program, backend, lengths), alone[lengths]) << FormatExtents(lengths);
      }
    }
  }

  // "grown" starts as one number, and gains another for each element of "a".
  void AddGrowingLoop() {
    pb::TensorProto& one = *graph_.add_initializer();
    one.set_name("one");
    one.set_data_type(pb::TensorProto::FLOAT);
    one.add_dims(1);
    one.add_float_data(1);
    AddNode(graph_, "trips", "Size", {"a"});
    pb::AttributeProto& attribute =
        *AddNode(graph_, "grown", "Loop", {"trips", "", "one"}).add_attribute();
    attribute.set_name("body");
    pb::GraphProto& body = *attribute.mutable_g();
    for (const char* name : {"trip", "goes_on", "state"}) body.add_input()->set_name(name);
    for (const char* name : {"goes_on", "next"}) body.add_output()->set_name(name);
    AddConcat(body, "next", {"state", "one"});
  }

  pb::ModelProto model_;
  pb::GraphProto& graph_ = *model_.mutable_graph();
  std::string bytes_;
};

TEST_F(HistoryTest, SizesOfOneNameThatDiffer) {
  AddConcat(graph_, "y", {"a", "b"});
  ExpectNoHistory();
}

TEST_F(HistoryTest, SizesThatCrossSegmentsAndLoops) {
  AddNode(graph_, "negated", "Neg", {"b"});
  AddGrowingLoop();
  AddConcat(graph_, "y", {"grown", "negated", "a"});
  ExpectNoHistory();
}

TEST_F(HistoryTest, SizesThatPassThroughASequence) {
  AddNode(graph_, "sequence", "SequenceConstruct", {"a", "b"});
  pb::AttributeProto& axis =
      *AddNode(graph_, "y", "ConcatFromSequence", {"sequence"}).add_attribute();
  axis.set_name("axis");
  axis.set_i(0);
  ExpectNoHistory();
}

TEST_F(HistoryTest, AGrowingLoopDoesNotCompileForEachLength) {
  AddGrowingLoop();
  AddNode(graph_, "y", "Neg", {"grown"});
  TracingBackend backend;
  backend.asks_classes = false;
  const std::unique_ptr<ModelProgram> program = Load();
  Trace(*program, backend, {4, 4});
  const int warm = backend.compiles;
  Trace(*program, backend, {100, 100});
  EXPECT_EQ(backend.compiles, warm);
}

}  // namespace
}  // namespace onnxcl::interpreter
