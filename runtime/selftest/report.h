#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/selftest/selftest.h"

namespace onnxcl::selftest {

struct ReportOptions {
  std::string path;
  std::string library_version;
  // Its filters also pick the layers that are timed, and its progress counts them.
  SelfTestOptions self_test;
  std::function<void(const CaseResult&)> see_case = [](const CaseResult&) {};
};

// Writes the JSON file that docs/tuning.md describes. The file is replaced after each part, so a
// driver that crashes leaves those before.
void WriteReport(const std::shared_ptr<ocl::Device>& device, const ReportOptions& options);

}  // namespace onnxcl::selftest
