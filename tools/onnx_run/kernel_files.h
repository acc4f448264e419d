#pragma once

#include <map>
#include <string>

#include "runtime/executor/run_options.h"

namespace onnxcl::cli {

// The programs of a report as .cl files. A name holds a digest of the contents, so that several
// dumps can share a folder.
class KernelFiles {
 public:
  explicit KernelFiles(const RunReport& report);

  // Empty for a step that has no program.
  std::string NameOf(const LaunchReport& step) const;
  size_t size() const { return contents_.size(); }
  void Write(const std::string& folder) const;

 private:
  std::map<const ocl::ProgramSource*, std::string> names_;
  std::map<std::string, std::string> contents_;
  std::vector<std::function<ocl::ProgramSource()>> chain_programs_;
};

}  // namespace onnxcl::cli
