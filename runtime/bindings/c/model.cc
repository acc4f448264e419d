#include "runtime/bindings/c/caller_memory.h"
#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

Bytes ReadExternal(onnxcl_external_fn read, void* user_data, const std::string& location) {
  onnxcl_external_data result = {.fd = -1, .size = -1};
  const onnxcl_status status = read(user_data, location.c_str(), &result);
  PendingRelease release(result.release, result.release_data);
  ONNXCL_REQUIRE(status == ONNXCL_OK, "the application did not supply the weights file '", location,
                 "'");
  if (result.data == nullptr && result.fd >= 0) {
    return MapRange(result.fd, result.offset, result.size);
  }
  CheckArgument(result.size >= 0, "the callback gave no contents for '", location, "'");
  return AdoptMemory(result.data, result.size, release);
}

ModelSource Configured(ModelSource source, const onnxcl_options& options) {
  ONNXCL_REQUIRE(!source.path.empty() || source.bytes.size > 0, "the model is empty");
  if (options.read_external != nullptr) {
    source.read_external = [read = options.read_external,
                            user_data = options.external_user_data](const std::string& location) {
      return ReadExternal(read, user_data, location);
    };
  }
  source.external_folder = options.external_folder;
  source.overrides = options.overrides;
  return source;
}

onnxcl_model* Load(ModelSource given_source, const onnxcl_options* given) {
  const onnxcl_options options = given != nullptr ? *given : onnxcl_options();
  const ModelSource source = Configured(std::move(given_source), options);
  return new onnxcl_model(Model::Load(source, OpenDevice(options), options.model_options));
}

}  // namespace
}  // namespace onnxcl::c_api

using onnxcl::c_api::AdoptMemory;
using onnxcl::c_api::Create;
using onnxcl::c_api::Load;
using onnxcl::c_api::MapRange;
using onnxcl::c_api::NotNull;
using onnxcl::c_api::PendingRelease;

onnxcl_status onnxcl_model_load_file(const char* path, const onnxcl_options* options,
                                     onnxcl_model** model) {
  return Create(model, [&] { return Load({.path = NotNull(path, "path")}, options); });
}

onnxcl_status onnxcl_model_load_memory(const void* data, size_t size, onnxcl_release_fn release,
                                       void* release_data, const onnxcl_options* options,
                                       onnxcl_model** model) {
  PendingRelease pending(release, release_data);
  return Create(model, [&] { return Load({.bytes = AdoptMemory(data, size, pending)}, options); });
}

onnxcl_status onnxcl_model_load_fd(int32_t fd, int64_t offset, int64_t size,
                                   const onnxcl_options* options, onnxcl_model** model) {
  return Create(model, [&] { return Load({.bytes = MapRange(fd, offset, size)}, options); });
}

void onnxcl_model_release(onnxcl_model* model) { delete model; }

onnxcl_status onnxcl_find_unsupported(const void* data, size_t size, const onnxcl_options* options,
                                      onnxcl_unsupported_fn report, void* user_data) {
  return onnxcl::c_api::Guard([&] {
    onnxcl::c_api::CheckArgument(report != nullptr, "'report' is null");
    const onnxcl_options settings = options != nullptr ? *options : onnxcl_options();
    const onnxcl::Bytes bytes = {static_cast<const std::byte*>(NotNull(data, "data")), size};
    for (const onnxcl::UnsupportedNode& node :
         onnxcl::FindUnsupported(onnxcl::c_api::Configured({.bytes = bytes}, settings),
                                 settings.model_options.limits)) {
      report(user_data, node.name.c_str(), node.op_type.c_str(), node.reason.c_str());
    }
  });
}
