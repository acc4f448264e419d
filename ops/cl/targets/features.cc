#include "ops/cl/targets/features.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

using enum DType;
using ocl::DeviceInfo;

bool HasPtx(const DeviceInfo& device) { return device.nvidia_capability >= 80; }
bool HasWgmma(const DeviceInfo& device) { return device.nvidia_capability == 90; }
bool HasHalves(const DeviceInfo& device) { return device.HasExtension("cl_khr_fp16"); }
// Mesa lists the shuffles without the extension that they build on.
bool HasSubgroups(const DeviceInfo& device) {
  return device.HasExtension("cl_khr_subgroups") || device.HasExtension("cl_khr_subgroup_shuffle");
}
bool HasTexels(const DeviceInfo& device) { return device.images && device.max_image_texels > 0; }
bool HasKhronosDot(const DeviceInfo& device) {
  return device.HasExtension("cl_khr_integer_dot_product");
}
bool HasArmDot(const DeviceInfo& device) {
  return device.HasExtension("cl_arm_integer_dot_product_int8") ||
         device.HasExtension("cl_arm_integer_dot_product_accumulate_int8");
}
bool HasQualcommDot(const DeviceInfo& device) {
  return device.HasExtension("cl_qcom_dot_product8");
}
bool HasArmMatrix(const DeviceInfo& device) {
  return device.HasExtension("cl_arm_matrix_multiply");
}

std::vector<Feature::Exercise> EverySign(const char* choice) {
  return {{choice, kUInt8, kInt8},
          {choice, kInt8, kInt8},
          {choice, kUInt8, kUInt8},
          {choice, kInt8, kUInt8}};
}

}  // namespace

const std::vector<Feature>& Features() {
  static const std::vector<Feature> features = {
      {"nvidia_ptx", HasPtx, {{"tiled_fma:m=32,n=64", kFloat32, kFloat32}}},
      {"nvidia_mma", HasPtx, {{"tiled_mma", kFloat16, kFloat16}, {"tiled_mma", kUInt8, kInt8}}},
      {"nvidia_large_local_memory", HasPtx, {{"tiled_mma:m=32,n=64", kFloat16, kFloat16}}},
      {"nvidia_wgmma",
       HasWgmma,
       {{"tiled_wgmma", kFloat16, kFloat16}, {"tiled_wgmma", kUInt8, kInt8}}},
      {"nvidia_tma", HasWgmma, {{"tiled_tma", kFloat16, kFloat16}}, "nvidia_wgmma"},
      {"khr_fp16", HasHalves, {{"native_float", kFloat16, kFloat16, Precision::kFp16Fast}}},
      {"subgroups", HasSubgroups, {}},
      {"image_reads", HasTexels, {}},
      {"dot_khr", HasKhronosDot, EverySign("native_quantized:dot=1")},
      {"dot_arm", HasArmDot, EverySign("native_quantized:dot=2")},
      {"dot_qcom", HasQualcommDot, EverySign("native_quantized:dot=3")},
      {"dot_dp4a", HasPtx, EverySign("native_quantized:dot=4"), "nvidia_ptx"},
      {"arm_matrix_multiply",
       HasArmMatrix,
       {{"arm_mmul_float", kFloat32, kFloat32},
        {"arm_mmul_quantized", kUInt8, kInt8},
        {"arm_mmul_quantized", kInt8, kInt8}}},
  };
  return features;
}

const Feature& FeatureNamed(const std::string& name) {
  const auto found =
      std::ranges::find_if(Features(), [&](const Feature& f) { return f.name == name; });
  if (found == Features().end()) Fail(ErrorKind::kInternal, "there is no feature ", name);
  return *found;
}

bool Advertises(const DeviceInfo& device, const std::string& feature) {
  return FeatureNamed(feature).is_advertised(device);
}

}  // namespace onnxcl::ops
