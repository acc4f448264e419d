#include "runtime/cl/queue.h"

#include <algorithm>

namespace onnxcl::ocl {
namespace {

uint64_t Timestamp(cl_event event, cl_profiling_info name) {
  cl_ulong time = 0;
  Check(Driver().GetEventProfilingInfo(event, name, sizeof(time), &time, nullptr),
        "clGetEventProfilingInfo");
  return time;
}

}  // namespace

Interval TimeOf(cl_event event) {
  return {Timestamp(event, CL_PROFILING_COMMAND_START), Timestamp(event, CL_PROFILING_COMMAND_END)};
}

Queue::Queue(const Device& device, bool profiling)
    : queue_(Create("clCreateCommandQueue", Driver().CreateCommandQueue,
                    static_cast<cl_context>(device.context_handle()),
                    static_cast<cl_device_id>(device.device_handle()),
                    profiling ? CL_QUEUE_PROFILING_ENABLE : 0)),
      profiling_(profiling),
      images_over_buffers_(device.info().image_pitch_alignment > 0),
      most_texels_(device.info().max_image_texels) {}

void Queue::Write(const Buffer& buffer, int64_t offset, const void* data, int64_t bytes) {
  if (bytes == 0) return;
  busy_ = true;
  Check(Driver().EnqueueWriteBuffer(queue_.get(), buffer.handle(), CL_FALSE, offset, bytes, data, 0,
                                    nullptr, nullptr),
        "clEnqueueWriteBuffer");
}

void Queue::Read(const Buffer& buffer, int64_t offset, void* data, int64_t bytes) {
  if (bytes == 0) return;
  busy_ = true;
  Check(Driver().EnqueueReadBuffer(queue_.get(), buffer.handle(), CL_FALSE, offset, bytes, data, 0,
                                   nullptr, nullptr),
        "clEnqueueReadBuffer");
}

void Queue::Copy(const Buffer& source, const Buffer& target, int64_t bytes) {
  if (bytes == 0) return;
  busy_ = true;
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

Owned<cl_event> Queue::Launch(cl_kernel kernel, const WorkSize& global, const WorkSize& local) {
  busy_ = true;
  cl_event event = nullptr;
  Check(Driver().EnqueueNDRangeKernel(queue_.get(), kernel, 3, nullptr, global.data(), local.data(),
                                      0, nullptr, profiling_ ? &event : nullptr),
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

void Queue::Flush() { Check(Driver().Flush(queue_.get()), "clFlush"); }

void Queue::Finish() {
  if (!busy_) return;
  ++waits_;
  const cl_int status = Driver().Finish(queue_.get());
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
