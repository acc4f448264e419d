#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "onnxcl/onnxcl.h"
#include "runtime/api/model.h"
#include "runtime/api/model_state.h"
#include "runtime/api/run_queue.h"

// What the C API's opaque handles hold.

struct onnxcl_options {
  onnxcl::ocl::DeviceOptions device_options = {.cache_dir = onnxcl::ocl::DefaultCacheDir()};
  onnxcl::ModelOptions model_options;
  // The caller set "precision", which then overrides that of a precision file.
  bool names_precision = false;
  bool falls_back = false;
  // If set, device_options is not used. Here and below, a null device is the host reference.
  std::optional<std::shared_ptr<onnxcl::ocl::Device>> device;
  onnxcl_external_fn read_external = nullptr;
  void* external_user_data = nullptr;
  std::string external_folder;
  onnxcl::ModelOverrides overrides;
};

struct onnxcl_device {
  explicit onnxcl_device(std::shared_ptr<onnxcl::ocl::Device> opened);

  std::shared_ptr<onnxcl::ocl::Device> device;
  onnxcl_device_info info;
};

struct onnxcl_value {
  // Set if any tensor is on a device. First, so that it outlives the buffers.
  std::shared_ptr<onnxcl::ocl::Device> device;
  onnxcl::Datum datum;
};

namespace onnxcl::c_api {

// Inputs or outputs in C form.
class ValueInfoList {
 public:
  explicit ValueInfoList(std::vector<ValueInfo> values);
  ValueInfoList(const ValueInfoList&) = delete;
  ValueInfoList& operator=(const ValueInfoList&) = delete;

  size_t size() const { return infos_.size(); }
  const onnxcl_value_info* Get(size_t index) const {
    return index < infos_.size() ? &infos_[index] : nullptr;
  }

 private:
  std::vector<ValueInfo> values_;
  std::vector<Extents> shapes_;
  std::vector<std::vector<const char*>> dim_names_;
  std::vector<onnxcl_value_info> infos_;
};

std::shared_ptr<ocl::Device> OpenDevice(const onnxcl_options& options);
ocl::DeviceStatistics StatisticsOf(const ocl::Device* device);
// The value's datum. Throws if `device` cannot use it.
const Datum& Accept(const ocl::Device* device, const onnxcl_value* value);
// The caller's buffer, as a tensor of the type and extents of a numeric one that it must hold.
Tensor BufferFor(const Datum& datum, void* buffer, size_t capacity);
// Throws kCancelled if the callback, which may be null, says so.
void ReportProgress(onnxcl_progress_fn progress, void* user_data, int64_t done, int64_t total);

}  // namespace onnxcl::c_api

struct onnxcl_model {
  explicit onnxcl_model(std::shared_ptr<onnxcl::Model> loaded);

  std::shared_ptr<onnxcl::Model> model;
  onnxcl_device device;
  onnxcl::c_api::ValueInfoList inputs;
  onnxcl::c_api::ValueInfoList outputs;
  onnxcl::c_api::ValueInfoList overridable;
  std::vector<onnxcl_property> properties;
  onnxcl_metadata metadata;
  // Worked out when first asked for.
  mutable std::mutex inference_mutex;
  mutable std::optional<onnxcl::c_api::ValueInfoList> inferred_outputs;
};

struct onnxcl_state {
  explicit onnxcl_state(const onnxcl::ModelState& original);

  onnxcl::ModelState state;
  std::vector<onnxcl_state_pair> pairs;
};

struct onnxcl_queue {
  std::shared_ptr<onnxcl::RunQueue> queue;
  onnxcl_queue_statistics statistics;
};

struct onnxcl_context {
  onnxcl_context(const std::shared_ptr<onnxcl::Model>& loaded,
                 const std::shared_ptr<onnxcl::RunQueue>& queue)
      : model(loaded), context(loaded, queue), has_queue(queue != nullptr) {}

  std::shared_ptr<onnxcl::Model> model;
  onnxcl::RunContext context;
  bool has_queue;
  std::optional<onnxcl_run_report> report;
  onnxcl_prepare_report prepared = {};
};
