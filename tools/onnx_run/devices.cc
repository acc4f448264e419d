#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runtime/cl/device.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"

namespace onnxcl::cli {
namespace {

const char* TypeName(ocl::DeviceType type) {
  if (type == ocl::DeviceType::kGpu) return "gpu";
  return type == ocl::DeviceType::kCpu ? "cpu" : "other";
}

std::vector<std::string> Features(const ocl::DeviceInfo& device) {
  const std::pair<const char*, bool> candidates[] = {
      {"fp16 arithmetic", device.HasExtension("cl_khr_fp16")},
      {"fp64", device.doubles},
      {"images", device.images},
      {"unified memory", device.unified_memory},
      {"subgroups",
       device.HasExtension("cl_khr_subgroups") || device.HasExtension("cl_intel_subgroups")},
      {"integer dot product", device.HasExtension("cl_khr_integer_dot_product") ||
                                  device.HasExtension("cl_arm_integer_dot_product_int8") ||
                                  device.nvidia_capability >= 61},
      {"matrix units",
       device.HasExtension("cl_arm_matrix_multiply") || device.nvidia_capability >= 80},
  };
  std::vector<std::string> features;
  for (const auto& [name, present] : candidates) {
    if (present) features.emplace_back(name);
  }
  return features;
}

Json DeviceJson(const ocl::DeviceInfo& device, bool is_default) {
  const std::vector<std::string> extensions =
      absl::StrSplit(device.extensions, ' ', absl::SkipEmpty());
  return Json::object({{"index", device.index},
                       {"name", device.name},
                       {"type", TypeName(device.type)},
                       {"default", is_default},
                       {"vendor", device.vendor},
                       {"platform", device.platform},
                       {"version", device.version},
                       {"driver_version", device.driver_version},
                       {"compute_units", device.compute_units},
                       {"clock_mhz", device.clock_mhz},
                       {"max_work_group_size", device.max_work_group_size},
                       {"local_memory_bytes", device.local_memory_bytes},
                       {"global_memory_bytes", device.global_memory_bytes},
                       {"max_allocation_bytes", device.max_allocation_bytes},
                       {"features", Features(device)},
                       {"extensions", extensions}});
}

void PrintDevice(const ocl::DeviceInfo& device, bool is_default) {
  Print(device.index, ": ", device.name, " (", TypeName(device.type),
        is_default ? ", default)" : ")");
  PrintTable({
      {"platform", device.platform},
      {"version", device.version},
      {"driver", device.driver_version},
      {"compute", absl::StrCat(device.compute_units, " units at ", device.clock_mhz,
                               " MHz, work-groups of up to ", device.max_work_group_size)},
      {"memory", absl::StrCat(FormatBytes(device.global_memory_bytes), " global, ",
                              FormatBytes(device.max_allocation_bytes), " in one buffer, ",
                              FormatBytes(device.local_memory_bytes), " local")},
      {"features", absl::StrJoin(Features(device), ", ")},
  });
}

}  // namespace

ExitStatus DevicesCommand(const Arguments& arguments) {
  const std::vector<ocl::DeviceInfo> devices = ocl::ListDevices();
  const int chosen = ocl::SelectDevice(devices, arguments.device).index;
  if (!arguments.json) {
    for (const ocl::DeviceInfo& device : devices) PrintDevice(device, device.index == chosen);
    return kSuccess;
  }
  Json list = Json::array();
  for (const ocl::DeviceInfo& device : devices) {
    list.push_back(DeviceJson(device, device.index == chosen));
  }
  PrintJson(Json::object({{"devices", list}, {"default", chosen}}));
  return kSuccess;
}

}  // namespace onnxcl::cli
