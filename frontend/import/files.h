#pragma once

#include <map>
#include <string>

#include "frontend/model_info.h"

namespace onnxcl::frontend {

// Maps a regular file, read-only.
Bytes MapFile(const std::string& path);

// Throws, naming it, if the bytes are a known kind of file that is mistaken for a model.
void RefuseOtherFileKinds(const Bytes& bytes);

// The external weights files of one model, each opened once.
class ExternalFiles {
 public:
  explicit ExternalFiles(const ModelSource& source) : source_(source) {}

  // Refuses a location outside the model's folder.
  const Bytes& Open(const std::string& location);

 private:
  const ModelSource& source_;
  std::map<std::string, Bytes> opened_;
};

}  // namespace onnxcl::frontend
