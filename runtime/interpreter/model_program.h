#pragma once

#include <memory>
#include <vector>

#include "frontend/model_info.h"
#include "runtime/base/options.h"
#include "runtime/ir/backend.h"

namespace onnxcl::interpreter {

// A parsed model, and the graphs compiled from it so far. Lowering happens when it runs, as that
// is when ranks, sizes and branches are known.
class ModelProgram {
 public:
  // Throws on a damaged model. Unsupported nodes are listed in info() instead.
  static std::unique_ptr<ModelProgram> Load(const ModelSource& source, const Limits& limits,
                                            ir::Evaluator evaluator);
  virtual ~ModelProgram() = default;

  virtual const ModelInfo& info() const = 0;
  // The same model with nothing compiled, for a backend of another kind. It shares the weights.
  virtual std::unique_ptr<ModelProgram> Uncompiled() const = 0;
  // The nodes of the model, its nested graphs and inlined functions that go by these names. What is
  // no node's name is a shell pattern. Throws if one matches nothing.
  virtual std::vector<std::string> MatchNodes(Span<std::string> patterns) const = 0;
  // See survey.h.
  virtual std::vector<UnsupportedNode> FindUnsupported() const = 0;
  virtual std::vector<ValueInfo> InferOutputs() const = 0;

  // Checks the inputs against their declarations, then runs. `to_host` has one entry for each
  // output. Safe to call from several threads, each with its own backend; all backends given to one
  // ModelProgram must accept each other's executables.
  virtual std::vector<Datum> Run(Span<Datum> inputs, const std::vector<bool>& to_host,
                                 ir::Backend& backend) const = 0;
};

}  // namespace onnxcl::interpreter
