#pragma once

#include <memory>
#include <vector>

#include "runtime/ir/backend.h"

namespace onnxcl::reference {

// Runs graphs on the host exactly as they were lowered, without any pass.
class ReferenceBackend : public ir::Backend {
 public:
  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> graph) override;
  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& executable,
                          const ir::GraphRun& run) override;
  Tensor ToHost(const Tensor& tensor) override { return tensor; }
  void NoteHostNode(const ir::Origin& origin) override { host_nodes_.push_back(origin); }
  void CheckCancelled() override {}

  // The nodes that would have run on the host beside a device too.
  const std::vector<ir::Origin>& host_nodes() const { return host_nodes_; }

 private:
  std::vector<ir::Origin> host_nodes_;
};

}  // namespace onnxcl::reference
