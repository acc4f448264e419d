#include "runtime/api/run_queue.h"

#include <cstring>
#include <thread>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/frames/converter.h"

namespace onnxcl {
namespace {

// After a failure, nothing may still read the caller's memory.
template <typename Work>
void Queuing(executor::Stream& stream, const Work& work) {
  try {
    stream.Leave({work()});
  } catch (...) {
    stream.Abandon();
    throw;
  }
}

}  // namespace

RunQueue::RunQueue(std::shared_ptr<ocl::Device> device, void* cl_queue)
    : device_(std::move(device)) {
  if (device_ != nullptr) {
    stream_ = std::make_shared<executor::Stream>(*device_, device_->pacing(), cl_queue);
    converter_ = std::make_unique<frames::Converter>(*device_, *stream_);
  }
  if (cl_queue != nullptr) RequireStream();
}

RunQueue::~RunQueue() {
  if (stream_ != nullptr) stream_->Abandon();
}

RunQueue::Turn RunQueue::TakeTurn() {
  std::unique_lock lock(mutex_);
  turn_ended_.wait(lock, [this] { return !is_in_use_; });
  is_in_use_ = true;
  return {this, [](RunQueue* queue) {
            const std::lock_guard ending(queue->mutex_);
            queue->is_in_use_ = false;
            queue->turn_ended_.notify_one();
          }};
}

executor::Stream& RunQueue::RequireStream() const {
  ONNXCL_SUPPORTED(stream_ != nullptr, "the host reference has no OpenCL queues or events");
  return *stream_;
}

Tensor RunQueue::Convert(const frames::Frame& frame, const frames::Conversion& conversion) {
  if (stream_ == nullptr) return frames::ConvertOnHost(frame, conversion);
  const Turn turn = TakeTurn();
  Tensor tensor;
  Queuing(*stream_, [&] { return tensor = converter_->Convert(frame, conversion); });
  return tensor;
}

void RunQueue::PrepareFrames() {
  if (converter_ != nullptr) converter_->Prepare();
}

void RunQueue::Copy(const Tensor& from, const Tensor& to) {
  if (stream_ == nullptr) return Deliver(from, to);
  const Turn turn = TakeTurn();
  Queuing(*stream_, [&] {
    stream_->MakeRoom();
    Deliver(from, to);
    return to;
  });
}

void RunQueue::Deliver(const Tensor& from, Tensor to) {
  if (stream_ != nullptr) return stream_->Deliver(from, std::move(to));
  if (from.on_device() || to.on_device()) {
    Fail(ErrorKind::kInvalidInput, "a tensor is on a device, but the queue is the host's");
  }
  if (from.size() > 0) std::memmove(to.mutable_data(), from.data(), from.byte_size());
}

void RunQueue::After(void* event) {
  const Turn turn = TakeTurn();
  RequireStream().queue().After(static_cast<cl_event>(event));
}

void* RunQueue::Mark() {
  const Turn turn = TakeTurn();
  ocl::Owned<cl_event> event = RequireStream().queue().Mark();
  stream_->queue().Flush();
  return event.release();
}

void RunQueue::Wait() {
  const Turn turn = TakeTurn();
  if (stream_ != nullptr) stream_->Finish();
}

void RunQueue::Notify(std::function<void(std::exception_ptr)> done) {
  std::thread([self = shared_from_this(), turn = TakeTurn(), done = std::move(done)]() mutable {
    std::exception_ptr failure;
    try {
      if (self->stream_ != nullptr) self->stream_->Finish();
    } catch (...) {
      failure = std::current_exception();
    }
    // The callback may use the queue, or let the process end.
    turn.reset();
    self.reset();
    done(failure);
  }).detach();
}

QueueStatistics RunQueue::statistics() {
  if (stream_ == nullptr) return {};
  const Turn turn = TakeTurn();
  return {stream_->waits(), stream_->queue().copies(), stream_->queue().copied_bytes(),
          stream_->replays(), converter_->imported_frames()};
}

}  // namespace onnxcl
