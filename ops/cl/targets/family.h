#pragma once

#include <span>
#include <string>

#include "ops/cl/targets/policy.h"

// What a family's file defines. The table of families is in target.cc.
namespace onnxcl::ops {

// The platform of Mesa's drivers.
inline constexpr char kRusticl[] = "rusticl";

// What a GPU that is not present would report: a name for --target.
struct Profile {
  const char* name;
  int compute_units;
  int64_t work_group_size;
  int64_t local_kilobytes;
  int64_t image_side;
  // In pixels; 0 leaves the device's own.
  int64_t image_pitch_alignment;
  const char* extensions = "";
  int nvidia_capability = 0;
  const char* platform = "";
};

// Decides what a profile does not state, such as whether memory is shared with the host.
enum class Hardware { kPhoneGpu, kDesktopGpu, kCpu };

struct Family {
  const char* name;
  // `text` is the device's name, a space and its vendor, in lower case.
  bool (*recognizes)(const ocl::DeviceInfo& device, const std::string& text);
  // `limits` describes a device that was recognised, or one of the profiles.
  TargetPolicy (*policy)(const ocl::DeviceInfo& limits);
  std::span<const Profile> profiles;
  Hardware hardware = Hardware::kPhoneGpu;
  // On a phone: how long a launch may keep the GPU from drawing the screen.
  double slice_ms = 8;
};

}  // namespace onnxcl::ops
