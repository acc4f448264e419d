#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/ir/graph.h"

namespace onnxcl::cli {

// A fused node that reads, writes or multiplies narrower numbers than the model asks for.
struct NarrowedNode {
  // ONNX nodes that keep it in float32.
  std::vector<std::string> names;
  // The ONNX tensors that must fit float16 for it to work.
  std::vector<std::string> halves;
  double multiply_adds = 0;
};

// The names of the kept nodes, with one pattern such as "/encoder/*" for a scope that is mostly
// kept.
std::vector<std::string> NamesOrScopes(const std::vector<NarrowedNode>& nodes,
                                       const std::vector<bool>& kept);

// Learns what the precision pass does, as RunOptions::see_ir.
class Narrowing {
 public:
  void See(std::string_view stage, ir::Graph& graph);

  // In the order of the run.
  const std::vector<NarrowedNode>& nodes() const { return nodes_; }
  // Of the float products in the graphs seen; 0 if there are none.
  double NarrowShareOfMultiplyAdds() const;

 private:
  bool IsNew(ir::Value node) const { return node->id >= std::ssize(types_before_); }
  bool WasNarrowed(ir::Value node) const;
  void Add(ir::Value node);

  // By node id.
  std::vector<DType> types_before_;
  std::vector<NarrowedNode> nodes_;
  double multiply_adds_ = 0;
  double narrow_multiply_adds_ = 0;
};

}  // namespace onnxcl::cli
