#include <exception>

#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

using onnxcl::RunQueue;
using onnxcl::c_api::Create;
using onnxcl::c_api::Guard;
using onnxcl::c_api::NotNull;

onnxcl_status onnxcl_queue_create(const onnxcl_device* device, void* cl_queue,
                                  onnxcl_queue** queue) {
  return Create(queue, [&] {
    return new onnxcl_queue{
        std::make_shared<RunQueue>(NotNull(device, "device")->device, cl_queue)};
  });
}

void onnxcl_queue_release(onnxcl_queue* queue) { delete queue; }

onnxcl_status onnxcl_queue_read(onnxcl_queue* queue, const onnxcl_value* value, void* buffer,
                                size_t capacity) {
  return Guard([&] {
    RunQueue& own = *NotNull(queue, "queue")->queue;
    const onnxcl::Datum& datum = onnxcl::c_api::Accept(own.device().get(), value);
    own.Copy(datum.tensor, onnxcl::c_api::BufferFor(datum, buffer, capacity));
  });
}

onnxcl_status onnxcl_queue_after_cl_event(onnxcl_queue* queue, void* event) {
  return Guard([&] { NotNull(queue, "queue")->queue->After(NotNull(event, "event")); });
}

onnxcl_status onnxcl_queue_mark(onnxcl_queue* queue, void** event) {
  return Create(event, [&] { return NotNull(queue, "queue")->queue->Mark(); });
}

onnxcl_status onnxcl_queue_wait(onnxcl_queue* queue) {
  return Guard([&] { NotNull(queue, "queue")->queue->Wait(); });
}

onnxcl_status onnxcl_queue_notify(onnxcl_queue* queue, onnxcl_done_fn done, void* user_data) {
  return Guard([&] {
    onnxcl::c_api::CheckArgument(done != nullptr, "'done' is null");
    NotNull(queue, "queue")->queue->Notify([done, user_data](const std::exception_ptr& failure) {
      const onnxcl_status status = Guard([&] {
        if (failure) std::rethrow_exception(failure);
      });
      const std::string message = failure ? onnxcl_last_error() : "";
      done(user_data, status, failure ? message.c_str() : nullptr);
    });
  });
}

const onnxcl_queue_statistics* onnxcl_queue_get_statistics(onnxcl_queue* queue) {
  if (queue == nullptr) return nullptr;
  const onnxcl::QueueStatistics own = queue->queue->statistics();
  const auto device = onnxcl::c_api::StatisticsOf(queue->queue->device().get());
  queue->statistics = {.waits = own.waits,
                       .copies = own.copies,
                       .copied_bytes = own.copied_bytes,
                       .replays = own.replays,
                       .imported_frames = own.imported_frames,
                       .allocations = device.allocations,
                       .programs_built = device.programs_built};
  return &queue->statistics;
}
