#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/cl/device.h"

namespace onnxcl::selftest {

struct SelfTestOptions {
  // Only the target and the forced variants count. With any of the latter, no other is tried.
  ModelOptions model;
  // Only cases whose name holds one of these; all if empty.
  std::vector<std::string> filters;
  bool thorough = false;
  // Hears "building NAME" and "running NAME" first, so that a crash of the driver has a suspect.
  // Several threads call it.
  std::function<void(const std::string&)> announce = [](const std::string&) {};
  // Called after each case, by one thread at a time. It may throw to give up.
  std::function<void(int64_t done, int64_t total)> progress = [](int64_t, int64_t) {};
};

struct CaseResult {
  // The problem, then what was forced or else "default".
  std::string name;
  // The plan's launches, as "variant:parameters".
  std::vector<std::string> kernels;
  double error = 0;
  double allowed_error = 0;
  // Empty if the case passed.
  std::string failure;
  // The optional instruction sets that its plan was allowed to use.
  std::set<std::string> features;
};

// Compares every kernel variant that the device can run with the host reference. `report` is
// called once for each case as it ends, by one thread at a time.
void SelfTest(std::shared_ptr<ocl::Device> device, const SelfTestOptions& options,
              const std::function<void(const CaseResult&)>& report);

}  // namespace onnxcl::selftest
