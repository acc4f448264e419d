#pragma once

#include <string>
#include <vector>

#include "ops/cl/targets/target.h"
#include "runtime/base/dtype.h"
#include "runtime/base/options.h"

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
    Precision precision = Precision::kFp32;
  };
  // One for each form of the instructions.
  std::vector<Exercise> exercises;
  // A feature without which this one runs in software form, if there is one.
  const char* needs = nullptr;
};

// A feature comes after those that it needs.
const std::vector<Feature>& Features();
const Feature& FeatureNamed(const std::string& name);
bool Advertises(const ocl::DeviceInfo& device, const std::string& feature);

}  // namespace onnxcl::ops
