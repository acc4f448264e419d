#include "ops/cl/targets/target.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ops/cl/targets/family.h"
#include "ops/cl/targets/usual_pacing.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {

// Each row names the function that a family's file defines. A device belongs to the first family
// that recognises it.
#define ONNXCL_FAMILIES(ROW) \
  ROW(CpuFamily)             \
  ROW(NvidiaFamily)          \
  ROW(MaliFamily)            \
  ROW(AdrenoFamily)          \
  ROW(PowerVrFamily)         \
  ROW(MaleoonFamily)         \
  ROW(XclipseFamily)         \
  ROW(AmdFamily)             \
  ROW(IntelFamily)           \
  ROW(UnknownFamily)

#define ONNXCL_DECLARE(function) Family function();
ONNXCL_FAMILIES(ONNXCL_DECLARE)

namespace {

constexpr char kMesaFolder[] = "mesa";

#define ONNXCL_CALL(function) function(),
std::vector<Family> Families() { return {ONNXCL_FAMILIES(ONNXCL_CALL)}; }

Family FamilyOf(const ocl::DeviceInfo& device) {
  const std::string text = absl::AsciiStrToLower(device.name + " " + device.vendor);
  for (const Family& family : Families()) {
    if (family.recognizes(device, text)) return family;
  }
  Fail(ErrorKind::kInternal, "no family recognises ", device.name);
}

// Mesa's CPU driver keeps functions as calls, and crashes on one that takes an image.
bool IsLlvmpipe(const ocl::DeviceInfo& device) {
  return device.platform == kRusticl && device.type == ocl::DeviceType::kCpu;
}

Target Recognized(const ocl::DeviceInfo& device) {
  const Family family = FamilyOf(device);
  Target target{family.name, family.policy(device), device};
  if (device.platform == kRusticl && !IsLlvmpipe(device)) {
    target.policy.driver.intrinsics_folder = kMesaFolder;
  }
  return target;
}

ocl::DeviceInfo Limited(ocl::DeviceInfo device, const Profile& profile) {
  const auto limit = [](int64_t& value, int64_t most) { value = std::min(value, most); };
  device.name = profile.name;
  device.extensions = profile.extensions;
  device.nvidia_capability = profile.nvidia_capability;
  device.compute_units = profile.compute_units;
  limit(device.max_work_group_size, profile.work_group_size);
  for (int64_t& size : device.max_work_item_sizes) limit(size, profile.work_group_size);
  limit(device.local_memory_bytes, profile.local_kilobytes << 10);
  limit(device.max_image_width, profile.image_side);
  limit(device.max_image_height, profile.image_side);
  if (profile.image_pitch_alignment > 0) {
    device.image_pitch_alignment =
        std::lcm(std::max<int64_t>(device.image_pitch_alignment, 1), profile.image_pitch_alignment);
  }
  return device;
}

std::pair<Family, Profile> FindProfile(const std::string& name) {
  for (const Family& family : Families()) {
    for (const Profile& profile : family.profiles) {
      if (absl::EqualsIgnoreCase(name, profile.name) ||
          absl::EqualsIgnoreCase(absl::StrCat(family.name, "-", name), profile.name)) {
        return {family, profile};
      }
    }
  }
  Fail(ErrorKind::kInvalidInput, "unknown target '", name, "'; the targets are ",
       absl::StrJoin(TargetNames(), ", "));
}

}  // namespace

Target IdentifyTarget(const ocl::DeviceInfo& device, const std::string& name) {
  Target present = Recognized(device);
  if (name.empty()) return present;
  const auto [family, profile] = FindProfile(name);
  const ocl::DeviceInfo limits = Limited(device, profile);
  Target target{family.name, family.policy(limits), limits};
  target.policy.driver = present.policy.driver;
  // So that those files can be run without such a GPU.
  if (std::string_view(profile.platform) == kRusticl && !IsLlvmpipe(device)) {
    target.policy.driver.intrinsics_folder = kMesaFolder;
  }
  return target;
}

ocl::DeviceInfo DescribeTarget(const std::string& name) {
  const auto [family, profile] = FindProfile(name);
  const bool is_phone = family.hardware == Hardware::kPhoneGpu;
  const bool is_cpu = family.hardware == Hardware::kCpu;
  const int64_t group = profile.work_group_size;
  const int64_t memory_bytes = int64_t{is_phone ? 4 : 16} << 30;
  return {.type = is_cpu ? ocl::DeviceType::kCpu : ocl::DeviceType::kGpu,
          .name = profile.name,
          .vendor = family.name,
          .platform = profile.platform,
          .extensions = profile.extensions,
          .compute_units = profile.compute_units,
          .max_work_group_size = group,
          .max_work_item_sizes = {group, group, group},
          .local_memory_bytes = profile.local_kilobytes << 10,
          .global_memory_bytes = memory_bytes,
          .max_allocation_bytes = memory_bytes / 4,
          .native_float_width = is_cpu ? 8 : 1,
          .unified_memory = is_phone || is_cpu,
          .doubles = !is_phone,
          .correctly_rounded_divide = !is_phone,
          .images = true,
          .max_image_width = profile.image_side,
          .max_image_height = profile.image_side,
          .image_pitch_alignment = profile.image_pitch_alignment,
          .max_image_texels = int64_t{1} << 27,
          .nvidia_capability = profile.nvidia_capability};
}

ocl::Pacing UsualPacing(const ocl::DeviceInfo& device) {
  const Family family = FamilyOf(device);
  const bool is_phone = family.hardware == Hardware::kPhoneGpu && device.unified_memory &&
                        device.type == ocl::DeviceType::kGpu;
  const double unit_gflops = family.hardware == Hardware::kDesktopGpu ? 100 : 30;
  return {.slice_ms = is_phone ? family.slice_ms : 0,
          .gflops = unit_gflops * std::max(device.compute_units, 1),
          .records = device.type == ocl::DeviceType::kGpu};
}

std::vector<std::string> TargetNames() {
  std::vector<std::string> names;
  for (const Family& family : Families()) {
    for (const Profile& profile : family.profiles) names.emplace_back(profile.name);
  }
  return names;
}

}  // namespace onnxcl::ops
