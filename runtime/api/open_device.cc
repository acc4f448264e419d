#include "runtime/api/open_device.h"

#include "ops/cl/targets/usual_pacing.h"
#include "runtime/base/error.h"

namespace onnxcl {

std::shared_ptr<ocl::Device> OpenDeviceOrReference(ocl::DeviceOptions options, bool falls_back) {
  if (options.selector == kReferenceDevice && options.context == nullptr) return nullptr;
  options.usual_pacing = ops::UsualPacing;
  try {
    return ocl::Device::Open(options);
  } catch (const Error& error) {
    if (!falls_back || error.kind() != ErrorKind::kNoDevice) throw;
    if (options.log) {
      options.log(LogLevel::kWarning,
                  absl::StrCat("running on the slow host reference: ", error.what()));
    }
    return nullptr;
  }
}

ocl::Priority ParsePriority(const std::string& name) {
  if (name == "low") return ocl::Priority::kLow;
  if (name == "normal") return ocl::Priority::kNormal;
  if (name == "high") return ocl::Priority::kHigh;
  Fail(ErrorKind::kInvalidInput, "'", name, "' is not low, normal or high");
}

}  // namespace onnxcl
