#include "ops/cl/targets/target.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

using enum Architecture;

// What a GPU that is not present would report.
struct Profile {
  const char* name;
  Architecture architecture;
  int compute_units;
  int64_t work_group_size;
  int64_t local_kilobytes;
  int64_t image_side;
  int64_t image_pitch_alignment;
  const char* extensions = "";
  int nvidia_capability = 0;
};

constexpr char kArmDot[] = "cl_arm_integer_dot_product_int8";
constexpr char kArmDots[] =
    "cl_arm_integer_dot_product_int8 cl_arm_integer_dot_product_accumulate_int8";
constexpr char kArmMatrix[] =
    "cl_arm_integer_dot_product_int8 cl_arm_integer_dot_product_accumulate_int8 "
    "cl_khr_integer_dot_product cl_arm_matrix_multiply";
constexpr char kKhronosDot[] = "cl_khr_integer_dot_product";

constexpr Profile kProfiles[] = {
    {"Mali-T860", kMidgard, 4, 256, 32, 65536, 32},
    {"Mali-G52", kBifrost, 2, 384, 32, 65536, 64, kArmDot},
    {"Mali-G71", kBifrost, 8, 384, 32, 65536, 64},
    {"Mali-G72", kBifrost, 12, 384, 32, 65536, 64},
    {"Mali-G76", kBifrost, 10, 384, 32, 65536, 64, kArmDot},
    {"Mali-G57", kValhall, 3, 512, 32, 65536, 64, kArmDots},
    {"Mali-G77", kValhall, 9, 512, 32, 65536, 64, kArmDots},
    {"Mali-G78", kValhall, 14, 512, 32, 65536, 64, kArmDots},
    {"Mali-G610", kValhall, 4, 1024, 32, 65536, 64, kArmDots},
    {"Mali-G710", kValhall, 10, 1024, 32, 65536, 64, kArmDots},
    {"Mali-G615", kValhall, 6, 1024, 32, 65536, 64, kArmMatrix},
    {"Mali-G715", kValhall, 11, 1024, 32, 65536, 64, kArmMatrix},
    {"Mali-G720", kMali5thGeneration, 12, 1024, 32, 65536, 64, kArmMatrix},
    {"Adreno-640", kAdreno, 2, 1024, 32, 16384, 64},
    {"Adreno-740", kAdreno, 6, 1024, 32, 16384, 64, "cl_qcom_dot_product8"},
    {"AMD", kAmd, 40, 256, 64, 16384, 256},
    {"Intel", kIntel, 96, 256, 64, 16384, 4, kKhronosDot},
    {"A100", kNvidia, 108, 1024, 48, 32768, 0, "", 80},
    {"H100", kNvidia, 132, 1024, 48, 32768, 0, "", 90},
    {"CPU", kCpu, 8, 1024, 32, 8192, 0},
};

constexpr int kBifrostModels[] = {31, 51, 52, 71, 72, 76};
constexpr int kValhallModels[] = {57, 68, 77, 78, 310, 510, 610, 615, 710, 715};

// `model` follows "Mali-". The whole number counts: G71, G710 and G715 are different GPUs.
Architecture MaliArchitecture(const std::string& model) {
  if (model.starts_with('t')) return kMidgard;
  int number = 0;
  if (model.starts_with('g') &&
      absl::SimpleAtoi(model.substr(1, model.find_first_not_of("0123456789", 1) - 1), &number)) {
    if (std::ranges::count(kBifrostModels, number) > 0) return kBifrost;
    if (std::ranges::count(kValhallModels, number) > 0) return kValhall;
  }
  return kMali5thGeneration;
}

Architecture ArchitectureOf(const ocl::DeviceInfo& device) {
  if (device.type == ocl::DeviceType::kCpu) return kCpu;
  if (device.nvidia_capability > 0) return kNvidia;
  const std::string text = absl::AsciiStrToLower(device.name + " " + device.vendor);
  for (const std::string brand : {"mali-", "immortalis-"}) {
    const size_t at = text.find(brand);
    if (at != std::string::npos) return MaliArchitecture(text.substr(at + brand.size()));
  }
  const auto mentions = [&](const char* word) { return absl::StrContains(text, word); };
  if (mentions("adreno") || mentions("qualcomm")) return kAdreno;
  if (mentions("advanced micro devices") || mentions("amd")) return kAmd;
  return mentions("intel") ? kIntel : kOther;
}

Family FamilyOf(Architecture architecture, const ocl::DeviceInfo& device) {
  switch (architecture) {
    case kCpu:
      return Family::kCpu;
    case kNvidia:
      return Family::kNvidia;
    case kAmd:
    case kIntel:
      return Family::kDesktopGpu;
    case kOther:
      return device.unified_memory ? Family::kMobileGpu : Family::kDesktopGpu;
    default:
      return Family::kMobileGpu;
  }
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

}  // namespace

Target IdentifyTarget(const ocl::DeviceInfo& device, const std::string& name) {
  if (name.empty()) {
    const Architecture architecture = ArchitectureOf(device);
    return {FamilyOf(architecture, device), architecture, device};
  }
  for (const Profile& profile : kProfiles) {
    if (absl::EqualsIgnoreCase(name, profile.name) ||
        absl::EqualsIgnoreCase("Mali-" + name, profile.name)) {
      return {FamilyOf(profile.architecture, device), profile.architecture,
              Limited(device, profile)};
    }
  }
  Fail(ErrorKind::kInvalidInput, "unknown target '", name, "'; the targets are ",
       absl::StrJoin(TargetNames(), ", "));
}

std::vector<std::string> TargetNames() {
  std::vector<std::string> names;
  for (const Profile& profile : kProfiles) names.emplace_back(profile.name);
  return names;
}

}  // namespace onnxcl::ops
