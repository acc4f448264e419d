#include "tools/onnx_run/kernel_files.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"
#include "runtime/cl/program_source.h"
#include "tools/tensor_files/files.h"

namespace onnxcl::cli {

KernelFiles::KernelFiles(const RunReport& report) {
  constexpr size_t kDigestDigits = 10;
  // Variants may share a program, and the graphs of one model each have their own object for it.
  std::map<std::string, std::string> names_by_digest;
  for (const auto* steps : {&report.steps, &report.preparation}) {
    for (const LaunchReport& step : *steps) {
      const ocl::ProgramSource* program = step.program.get();
      if (program == nullptr || names_.contains(program)) continue;
      const std::string text = absl::StrCat("// options: ", program->options, "\n", program->text);
      const std::string digest = Digest(text);
      std::string& name = names_by_digest[digest];
      if (name.empty())
        name = absl::StrCat(step.variant, "-", digest.substr(0, kDigestDigits), ".cl");
      names_[program] = name;
      contents_[name] = text;
    }
  }
}

std::string KernelFiles::NameOf(const LaunchReport& step) const {
  return step.program != nullptr ? names_.at(step.program.get()) : "";
}

void KernelFiles::Write(const std::string& folder) const {
  for (const auto& [name, text] : contents_) files::WriteFile(files::Join(folder, name), text);
}

}  // namespace onnxcl::cli
