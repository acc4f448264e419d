// The library's entry points, and the devices that it offers onnxruntime.

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>

#include "runtime/bindings/onnxruntime/provider.h"

namespace onnxcl::provider {
namespace {

// Older releases may not pass a fused node what its nested graphs read, and may give the fused
// nodes of two nested graphs one name.
constexpr std::pair kFirstReleaseThatFusesControlFlow = {1, 32};

void ForwardLog(void* logger, int32_t level, const char* message) {
  Log(static_cast<const OrtLogger*>(logger),
      level == ONNXCL_LOG_WARNING ? ORT_LOGGING_LEVEL_WARNING
      : level == ONNXCL_LOG_INFO  ? ORT_LOGGING_LEVEL_INFO
                                  : ORT_LOGGING_LEVEL_VERBOSE,
      message);
}

class Factory : public OrtEpFactory {
 public:
  Factory(const OrtApiBase& base, const OrtLogger* logger) : OrtEpFactory{}, logger_(logger) {
    std::sscanf(base.GetVersionString(), "%d.%d", &release_.first, &release_.second);
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept -> const char* { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept -> const char* { return "onnxcl"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return onnxcl_version(); };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t,
                             OrtEpDevice** offers, size_t most, size_t* count) noexcept {
      *count = 0;
      return Guard([&] { static_cast<Factory*>(self)->OfferDevices(offers, most, *count); });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                  const OrtKeyValuePairs* const*, size_t /*count*/,
                  const OrtSessionOptions* session, const OrtLogger* session_logger,
                  OrtEp** result) noexcept {
      return Guard([&] {
        const uint32_t index = Ort::ConstHardwareDevice(devices[0]).DeviceId();
        *result = static_cast<Factory*>(self)->NewProvider(index, *session, session_logger);
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    // Between partitions, tensors are in the host's memory.
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** none) noexcept { return Guard([&] { *none = nullptr; }); };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** none) noexcept {
      return Guard([&] { *none = nullptr; });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

  ~Factory() {
    for (OrtHardwareDevice* device : hardware_) Ort::GetEpApi().ReleaseHardwareDevice(device);
  }
  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;

 private:
  // onnxruntime's own list cannot be matched with OpenCL's, and lacks the GPUs of phones and
  // containers. The best device comes first, as that is the one that onnxruntime takes by default.
  void OfferDevices(OrtEpDevice** offers, size_t most, size_t& count) {
    onnxcl_device_list* handle = nullptr;
    if (onnxcl_device_list_create(&handle) != ONNXCL_OK) {
      return Log(logger_, ORT_LOGGING_LEVEL_WARNING, onnxcl_last_error());
    }
    const std::shared_ptr<onnxcl_device_list> list(handle, onnxcl_device_list_release);
    std::vector<const onnxcl_device_info*> infos(onnxcl_device_list_count(handle));
    for (size_t i = 0; i < infos.size(); ++i) infos[i] = onnxcl_device_list_get(handle, i);
    if (infos.size() > 1) {
      const auto best = infos.begin() + Device().info().index;
      std::rotate(infos.begin(), best, best + 1);
    }
    for (; count < std::min(most, infos.size()); ++count) offers[count] = Offer(*infos[count]);
  }

  OrtEpDevice* Offer(const onnxcl_device_info& info) {
    const OrtEpApi& api = Ort::GetEpApi();
    Ort::KeyValuePairs metadata;
    metadata.Add("name", info.name);
    metadata.Add("platform", info.platform);
    const auto type =
        info.type == ONNXCL_DEVICE_CPU ? OrtHardwareDeviceType_CPU : OrtHardwareDeviceType_GPU;
    OrtHardwareDevice* hardware = nullptr;
    Ort::ThrowOnError(
        api.CreateHardwareDevice(type, 0, info.index, info.vendor, metadata, &hardware));
    hardware_.push_back(hardware);
    // The key by which Python's provider options choose among a provider's devices.
    Ort::KeyValuePairs options;
    options.Add("device_id", std::to_string(info.index).c_str());
    OrtEpDevice* offer = nullptr;
    Ort::ThrowOnError(api.CreateEpDevice(this, hardware, metadata, options, &offer));
    return offer;
  }

  Provider* NewProvider(uint32_t index, const OrtSessionOptions& session, const OrtLogger* logger) {
    Settings settings(session, std::to_string(index));
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const Device>& open = devices_[settings.DeviceKey()];
    std::shared_ptr<const Device> device = open.lock();
    if (device == nullptr) {
      Options options = settings.For({});
      options.SetLog(ForwardLog, const_cast<OrtLogger*>(logger_));
      open = device = std::make_shared<const Device>(options);
    }
    return new Provider(std::move(settings), device, release_ >= kFirstReleaseThatFusesControlFlow,
                        logger);
  }

  const OrtLogger* logger_;
  std::pair<int, int> release_;
  std::vector<OrtHardwareDevice*> hardware_;
  std::mutex mutex_;
  // Living sessions share a device, and with it their compiled programs.
  std::map<std::string, std::weak_ptr<const Device>> devices_;
};

}  // namespace
}  // namespace onnxcl::provider

extern "C" ONNXCL_API OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                                   const OrtApiBase* base, const OrtLogger* logger,
                                                   OrtEpFactory** factories, size_t most,
                                                   size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message =
        "onnxcl's provider needs onnxruntime 1." + std::to_string(ORT_API_VERSION) + " or later";
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  return onnxcl::provider::Guard([&] {
    *count = std::min<size_t>(most, 1);
    if (*count > 0) factories[0] = new onnxcl::provider::Factory(*base, logger);
  });
}

extern "C" ONNXCL_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<onnxcl::provider::Factory*>(factory);
  return nullptr;
}
