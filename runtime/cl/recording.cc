#include "runtime/cl/recording.h"

#include "runtime/cl/extensions.h"

namespace onnxcl::ocl {
namespace {

using extension::Require;
using extension::UseRecording;
using Handle = std::unique_ptr<void, UseRecording*>;

constexpr char kQualcomm[] = "cl_qcom_recordable_queues";
constexpr char kKhronos[] = "cl_khr_command_buffer";

class CommandBuffer final : public Recording {
 public:
  CommandBuffer(const Device& device, Queue& queue)
      : queue_(queue),
        add_(Require<extension::CommandKernel>(device, "clCommandNDRangeKernelKHR")),
        end_(Require<UseRecording>(device, "clFinalizeCommandBufferKHR")),
        enqueue_(Require<extension::EnqueueCommandBuffer>(device, "clEnqueueCommandBufferKHR")),
        handle_(nullptr, Require<UseRecording>(device, "clReleaseCommandBufferKHR")) {
    cl_command_queue target = queue.handle();
    cl_int status = CL_SUCCESS;
    handle_.reset(Require<extension::CreateCommandBuffer>(device, "clCreateCommandBufferKHR")(
        1, &target, nullptr, &status));
    Check(status, "clCreateCommandBufferKHR");
  }

  // Early versions keep no order unless each command names the one before.
  void Add(cl_kernel kernel, const Range& range) override {
    const cl_uint before = point_;
    Check(add_(handle_.get(), nullptr, nullptr, kernel, 3, range.offset.data(), range.global.data(),
               range.local.data(), is_empty_ ? 0 : 1, is_empty_ ? nullptr : &before, &point_,
               nullptr),
          "clCommandNDRangeKernelKHR");
    is_empty_ = false;
  }

  void End() override { Check(end_(handle_.get()), "clFinalizeCommandBufferKHR"); }

  void Enqueue() override {
    queue_.NoteCommand();
    Check(enqueue_(0, nullptr, handle_.get(), 0, nullptr, nullptr), "clEnqueueCommandBufferKHR");
  }

 private:
  Queue& queue_;
  extension::CommandKernel* add_;
  UseRecording* end_;
  extension::EnqueueCommandBuffer* enqueue_;
  Handle handle_;
  cl_uint point_ = 0;
  bool is_empty_ = true;
};

// Launches on a recordable queue are only noted.
class QueueRecording final : public Recording {
 public:
  QueueRecording(const Device& device, Queue& queue)
      : queue_(queue),
        end_(Require<UseRecording>(device, "clEndRecordingQCOM")),
        enqueue_(Require<extension::EnqueueRecording>(device, "clEnqueueRecordingQCOM")),
        recordable_(Create("clCreateCommandQueue", Driver().CreateCommandQueue,
                           static_cast<cl_context>(device.context_handle()),
                           static_cast<cl_device_id>(device.device_handle()),
                           extension::kQueueRecordable)),
        handle_(nullptr, Require<UseRecording>(device, "clReleaseRecordingQCOM")) {
    cl_int status = CL_SUCCESS;
    handle_.reset(
        Require<extension::NewRecording>(device, "clNewRecordingQCOM")(recordable_.get(), &status));
    Check(status, "clNewRecordingQCOM");
  }

  void Add(cl_kernel kernel, const Range& range) override {
    Check(
        Driver().EnqueueNDRangeKernel(recordable_.get(), kernel, 3, range.offset.data(),
                                      range.global.data(), range.local.data(), 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
  }

  void End() override {
    Check(end_(handle_.get()), "clEndRecordingQCOM");
    recordable_.reset();
  }

  void Enqueue() override {
    queue_.NoteCommand();
    Check(enqueue_(queue_.handle(), handle_.get(), 0, nullptr, 0, nullptr, 0, nullptr, 0, nullptr,
                   0, nullptr, nullptr),
          "clEnqueueRecordingQCOM");
  }

 private:
  Queue& queue_;
  UseRecording* end_;
  extension::EnqueueRecording* enqueue_;
  Owned<cl_command_queue> recordable_;
  Handle handle_;
};

}  // namespace

bool Recording::IsOffered(const DeviceInfo& device) {
  return device.HasExtension(kQualcomm) || device.HasExtension(kKhronos);
}

std::unique_ptr<Recording> Recording::Begin(const Device& device, Queue& queue) {
  if (device.info().HasExtension(kQualcomm)) return std::make_unique<QueueRecording>(device, queue);
  return std::make_unique<CommandBuffer>(device, queue);
}

}  // namespace onnxcl::ocl
