#pragma once

#include <string>
#include <vector>

#include "ops/cl/targets/target.h"
#include "runtime/base/dtype.h"

namespace onnxcl::ops {

// An optional set of instructions, which PlanOptions::probe is asked about before it is used.
struct Feature {
  const char* name;
  bool (*is_advertised)(const ocl::DeviceInfo& device);

  // A MatMul of these operand types uses the feature when `choice` is forced (see Choice::Parse).
  struct Exercise {
    const char* choice;
    DType a;
    DType b;
  };
  // One for each form of the instructions.
  std::vector<Exercise> exercises;
};

// A feature comes after those that it needs.
const std::vector<Feature>& Features();
bool Advertises(const ocl::DeviceInfo& device, const std::string& feature);

// Every variant that can be forced. TargetNames is in target.h.
std::vector<std::string> VariantNames();

}  // namespace onnxcl::ops
