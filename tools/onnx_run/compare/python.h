#pragma once

#include <string>

#include "tools/onnx_run/json.h"
#include "tools/tensor_files/files.h"

namespace onnxcl::cli {

// The texts of reference.py and report.py, so that a copied onnx-run needs no other file.
extern const char* const kReferenceScript;
extern const char* const kReportScript;

// Runs those scripts in a folder of their own.
class Python {
 public:
  // Where the scripts read and write.
  std::string File(const std::string& name) const { return files::Join(folder_.path(), name); }
  void Run(const char* script, const Json& request);

 private:
  files::ScratchFolder folder_;
};

}  // namespace onnxcl::cli
