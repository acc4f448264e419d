#pragma once

#include <string>

#include "runtime/base/span.h"
#include "tools/onnx_run/json.h"
#include "tools/tensor_files/files.h"

namespace onnxcl::cli {

struct Script {
  const char* file_name;
  const char* text;
};
// The files of scripts/, so that a copied onnx-run needs no others.
Span<Script> Scripts();

// Runs those scripts in a folder of their own.
class Python {
 public:
  Python();

  // Where the scripts read and write.
  std::string File(const std::string& name) const { return files::Join(folder_.path(), name); }
  void Run(const char* file_name, const Json& request);

 private:
  files::ScratchFolder folder_;
};

}  // namespace onnxcl::cli
