#include "runtime/executor/shared_tensor.h"

#include <cstring>
#include <utility>

#include "runtime/cl/queue.h"
#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {
namespace {

// Owns the buffer, so that it is not freed while it is mapped.
struct Mapping {
  Mapping(std::shared_ptr<ocl::Device> opened, int64_t bytes)
      : device(std::move(opened)),
        queue(*device, /*profiling=*/false),
        buffer(device->buffers().Allocate(bytes, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR)) {}
  ~Mapping() {
    if (std::byte* address = buffer->use().address) queue.Unmap(*buffer, address);
    queue.Drain();
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::shared_ptr<ocl::Device> device;
  ocl::Queue queue;
  std::shared_ptr<ocl::Buffer> buffer;
};

}  // namespace

Tensor NewSharedTensor(const std::shared_ptr<ocl::Device>& device, DType dtype, Extents extents) {
  const int64_t bytes = planner::AlignStorage(ByteSize(dtype, ElementCount(extents)));
  const auto mapping = std::make_shared<Mapping>(device, bytes);
  ocl::Buffer::Use& use = mapping->buffer->use();
  use.is_shared = true;
  use.address = mapping->queue.Map(*mapping->buffer);
  mapping->queue.Finish();
  std::memset(use.address, 0, bytes);
  return Tensor::OnDevice(dtype, std::move(extents),
                          std::shared_ptr<DeviceMemory>(mapping, mapping->buffer.get()));
}

std::byte* SharedAddress(const Tensor& tensor) {
  const auto* buffer = dynamic_cast<const ocl::Buffer*>(tensor.buffer().get());
  return buffer != nullptr ? buffer->use().address.load() : nullptr;
}

}  // namespace onnxcl::executor
