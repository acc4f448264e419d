#include "runtime/cl/queue.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/base/error.h"
#include "runtime/cl/extensions.h"

namespace onnxcl::ocl {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a core that has gone idle takes some 50 µs, which beside longer waits hardly shows.
constexpr std::chrono::microseconds kLongestPoll(400);

// Gives up on any failure, which the wait that follows reports.
void Poll(cl_command_queue queue, Clock::time_point end) {
  cl_event event = nullptr;
  if (Driver().EnqueueMarkerWithWaitList(queue, 0, nullptr, &event) != CL_SUCCESS) return;
  const Owned<cl_event> marker(event);
  Driver().Flush(queue);
  for (cl_int state = CL_QUEUED; state > CL_COMPLETE && Clock::now() < end;) {
    std::this_thread::yield();
    const cl_int status = Driver().GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                sizeof(state), &state, nullptr);
    if (status != CL_SUCCESS) return;
  }
}

uint64_t Timestamp(cl_event event, cl_profiling_info name) {
  cl_ulong time = 0;
  Check(Driver().GetEventProfilingInfo(event, name, sizeof(time), &time, nullptr),
        "clGetEventProfilingInfo");
  return time;
}

template <typename T>
T QueueInfo(cl_command_queue queue, cl_command_queue_info name) {
  T value = {};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  const cl_int status = Driver().GetCommandQueueInfo(queue, name, sizeof(T), &value, nullptr);
  Check(status, "clGetCommandQueueInfo");
  return value;
}

Owned<cl_command_queue> Retained(const Device& device, cl_command_queue queue) {
  if (QueueInfo<cl_context>(queue, CL_QUEUE_CONTEXT) != device.context_handle() ||
      QueueInfo<cl_device_id>(queue, CL_QUEUE_DEVICE) != device.device_handle()) {
    Fail(ErrorKind::kInvalidInput, "the cl_command_queue belongs to another context or device");
  }
  const auto properties = QueueInfo<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    Fail(ErrorKind::kInvalidInput, "the cl_command_queue must run its commands in order");
  }
  Check(Driver().RetainCommandQueue(queue), "clRetainCommandQueue");
  return Owned<cl_command_queue>(queue);
}

Owned<cl_command_queue> CreateQueue(const Device& device, bool profiling) {
  auto* context = static_cast<cl_context>(device.context_handle());
  auto* id = static_cast<cl_device_id>(device.device_handle());
  const cl_command_queue_properties flags = profiling ? CL_QUEUE_PROFILING_ENABLE : 0;
  const Priority priority = device.options().priority;
  if (priority != Priority::kNormal && device.info().HasExtension(extension::kQueuePriorities)) {
    const std::array<cl_ulong, 5> properties = {
        CL_QUEUE_PROPERTIES, flags, extension::kQueuePriority,
        priority == Priority::kLow ? extension::kQueueLow : extension::kQueueHigh, 0};
    auto* create = reinterpret_cast<extension::CreateQueue*>(
        Driver().Find("clCreateCommandQueueWithProperties"));
    cl_int status = CL_SUCCESS;
    // It is only a hint, so a driver may refuse it.
    cl_command_queue queue =
        create != nullptr ? create(context, id, properties.data(), &status) : nullptr;
    if (queue != nullptr) return Owned<cl_command_queue>(queue);
  }
  return Create("clCreateCommandQueue", Driver().CreateCommandQueue, context, id, flags);
}

}  // namespace

void WaitFor(cl_event event) { Check(Driver().WaitForEvents(1, &event), "clWaitForEvents"); }

Interval TimeOf(cl_event event) {
  return {Timestamp(event, CL_PROFILING_COMMAND_START), Timestamp(event, CL_PROFILING_COMMAND_END)};
}

Queue::Queue(const Device& device, bool profiling, void* own)
    : queue_(own != nullptr ? Retained(device, static_cast<cl_command_queue>(own))
                            : CreateQueue(device, profiling)),
      profiling_(profiling),
      on_cpu_(device.info().type == DeviceType::kCpu),
      images_over_buffers_(device.info().image_pitch_alignment > 0),
      most_texels_(device.info().max_image_texels) {}

void Queue::NoteCopy(int64_t bytes) {
  busy_ = true;
  ++copies_;
  copied_bytes_ += bytes;
}

void Queue::Write(const Buffer& buffer, int64_t offset, const void* data, int64_t bytes) {
  if (bytes == 0) return;
  NoteCopy(bytes);
  Check(Driver().EnqueueWriteBuffer(queue_.get(), buffer.handle(), CL_FALSE, offset, bytes, data, 0,
                                    nullptr, nullptr),
        "clEnqueueWriteBuffer");
}

void Queue::Read(const Buffer& buffer, int64_t offset, void* data, int64_t bytes) {
  if (bytes == 0) return;
  NoteCopy(bytes);
  Check(Driver().EnqueueReadBuffer(queue_.get(), buffer.handle(), CL_FALSE, offset, bytes, data, 0,
                                   nullptr, nullptr),
        "clEnqueueReadBuffer");
}

void Queue::Copy(const Buffer& source, const Buffer& target, int64_t bytes) {
  if (bytes == 0) return;
  NoteCopy(bytes);
  Check(Driver().EnqueueCopyBuffer(queue_.get(), source.handle(), target.handle(), 0, 0, bytes, 0,
                                   nullptr, nullptr),
        "clEnqueueCopyBuffer");
}

cl_mem Queue::ImageOf(const Buffer& buffer, const ImageShape& shape) {
  if (shape.height == 0) {
    const int64_t texels = std::min(buffer.bytes() / ByteSize(shape.dtype, 4), most_texels_);
    return buffer.Image({shape.dtype, static_cast<size_t>(texels), 0});
  }
  if (images_over_buffers_) return buffer.Image(shape);
  return buffer.Image(shape, [&](cl_mem image) {
    const WorkSize origin = {0, 0, 0};
    const WorkSize region = {shape.width, shape.height, 1};
    busy_ = true;
    Check(Driver().EnqueueCopyBufferToImage(queue_.get(), buffer.handle(), image, 0, origin.data(),
                                            region.data(), 0, nullptr, nullptr),
          "clEnqueueCopyBufferToImage");
    Finish();
  });
}

Owned<cl_event> Queue::Launch(cl_kernel kernel, const Range& range) {
  busy_ = true;
  cl_event event = nullptr;
  const size_t* offset = range.offset != WorkSize() ? range.offset.data() : nullptr;
  Check(
      Driver().EnqueueNDRangeKernel(queue_.get(), kernel, 3, offset, range.global.data(),
                                    range.local.data(), 0, nullptr, profiling_ ? &event : nullptr),
      "clEnqueueNDRangeKernel");
  return Owned<cl_event>(event);
}

std::byte* Queue::Map(const Buffer& buffer) {
  busy_ = true;
  cl_int status = CL_SUCCESS;
  void* address =
      Driver().EnqueueMapBuffer(queue_.get(), buffer.handle(), CL_FALSE, CL_MAP_READ | CL_MAP_WRITE,
                                0, buffer.bytes(), 0, nullptr, nullptr, &status);
  Check(status, "clEnqueueMapBuffer");
  return static_cast<std::byte*>(address);
}

void Queue::Unmap(const Buffer& buffer, std::byte* address) noexcept {
  busy_ = true;
  Driver().EnqueueUnmapMemObject(queue_.get(), buffer.handle(), address, 0, nullptr, nullptr);
}

void Queue::After(cl_event event) {
  busy_ = true;
  Check(Driver().EnqueueBarrierWithWaitList(queue_.get(), 1, &event, nullptr),
        "clEnqueueBarrierWithWaitList");
}

Owned<cl_event> Queue::Mark() {
  busy_ = true;
  cl_event event = nullptr;
  Check(Driver().EnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &event),
        "clEnqueueMarkerWithWaitList");
  return Owned<cl_event>(event);
}

void Queue::Flush() { Check(Driver().Flush(queue_.get()), "clFlush"); }

void Queue::Finish() {
  if (!busy_) return;
  ++waits_;
  const Clock::time_point end = Clock::now() + kLongestPoll;
  if (on_cpu_ && last_wait_was_short_) Poll(queue_.get(), end);
  const cl_int status = Driver().Finish(queue_.get());
  last_wait_was_short_ = Clock::now() < end;
  // The caller is about to free host memory that commands may still use.
  if (status != CL_SUCCESS) Drain();
  busy_ = false;
  Check(status, "clFinish");
}

void Queue::Drain() noexcept {
  if (busy_) Driver().Finish(queue_.get());
  busy_ = false;
}

}  // namespace onnxcl::ocl
