#include "tools/onnx_run/kernel_files.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"
#include "runtime/cl/program_source.h"
#include "tools/tensor_files/files.h"

namespace onnxcl::cli {
namespace {

std::string TextOf(const ocl::ProgramSource& program) {
  return absl::StrCat("// options: ", program.options, "\n", program.text);
}

std::string FileName(const std::string& variant, const std::string& text) {
  constexpr size_t kDigestDigits = 10;
  return absl::StrCat(variant, "-", Digest(text).substr(0, kDigestDigits), ".cl");
}

}  // namespace

KernelFiles::KernelFiles(const RunReport& report) : chain_programs_(report.chain_programs) {
  // Variants may share a program, and the graphs of one model each have their own object for it.
  std::map<std::string, std::string> names_by_digest;
  for (const auto* steps : {&report.steps, &report.preparation}) {
    for (const LaunchReport& step : *steps) {
      const ocl::ProgramSource* program = step.program.get();
      if (program == nullptr || names_.contains(program)) continue;
      const std::string text = TextOf(*program);
      std::string& name = names_by_digest[Digest(text)];
      if (name.empty()) name = FileName(step.variant, text);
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
  for (const auto& write : chain_programs_) {
    const std::string text = TextOf(write());
    files::WriteFile(files::Join(folder, FileName("chain", text)), text);
  }
}

}  // namespace onnxcl::cli
