#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/bindings/onnxruntime/ort.h"

namespace onnxcl::provider {

// Some nodes of onnxruntime's graph as an ONNX model. Its large constants are external files, each
// named by its position in `weights`.
struct WrittenModel {
  struct Weight {
    // Empty unless onnxruntime also passes it to the fused node, and keeps it for the session.
    std::string input_name;
    // At first in onnxruntime's graph, which lives only during the call that shows it.
    std::string_view bytes;
  };

  // The options read `weights` in place, so this must outlive them and the model.
  void ServeWeights(Options& options) const;

  std::string bytes;
  std::vector<std::string> inputs;
  std::vector<Weight> weights;
  // As onnxcl names them, nested ones too.
  std::set<std::string> node_names;
};

struct WriterOptions {
  // Whether to write the shape that onnxruntime gives for an input or output of the model.
  std::function<bool(const std::string& name)> has_shape = [](const std::string&) { return true; };
  // Names each node, and those nested in it, by its position.
  bool number_nodes = false;
};

// `nodes` are in topological order, and CanWrite each.
WrittenModel WriteModel(Ort::ConstGraph graph, const Nodes& nodes, const Values& outputs,
                        const WriterOptions& options);

// False for a node with strings, maps, or a kind of attribute that onnxruntime cannot show.
bool CanWrite(Ort::ConstNode node, bool allow_float64);

}  // namespace onnxcl::provider
