#include "frontend/model_info.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace onnxcl {

void RefuseUnsupported(const ModelInfo& info) {
  constexpr size_t kMostListed = 10;
  const std::vector<UnsupportedNode>& nodes = info.unsupported;
  if (nodes.empty()) return;
  std::string message =
      nodes.size() == 1 ? "unsupported" : absl::StrCat(nodes.size(), " nodes are unsupported:");
  for (size_t i = 0; i < std::min(nodes.size(), kMostListed); ++i) {
    absl::StrAppend(&message, nodes.size() == 1 ? " " : "\n  ", "node '", nodes[i].name, "' (",
                    nodes[i].op_type, "): ", nodes[i].reason);
  }
  if (nodes.size() > kMostListed) message += "\n  ... (onnx-run inspect lists them all)";
  Fail(ErrorKind::kUnsupported, message);
}

}  // namespace onnxcl
