#include "runtime/cl/buffer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/cl/device.h"

namespace onnxcl::ocl {
namespace {

constexpr int64_t kSmallestPooledBytes = 1024;
// Spares may take this much beyond the most that was ever in use at once.
constexpr int64_t kSpareAllowance = int64_t{16} << 20;
// Each new size of a model's inputs asks for other ranges of its arena.
constexpr size_t kMostParts = 1024;

uint64_t NextBufferId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

cl_channel_type ChannelType(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return CL_FLOAT;
    case DType::kFloat16:
      return CL_HALF_FLOAT;
    case DType::kInt8:
      return CL_SIGNED_INT8;
    case DType::kUInt8:
      return CL_UNSIGNED_INT8;
    case DType::kInt32:
      return CL_SIGNED_INT32;
    case DType::kUInt32:
      return CL_UNSIGNED_INT32;
    default:
      Fail(ErrorKind::kInternal, "internal error: no image holds ", Name(dtype));
  }
}

template <typename T>
T MemoryInfo(cl_mem memory, cl_mem_info name) {
  T value = {};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  const cl_int status = Driver().GetMemObjectInfo(memory, name, sizeof(T), &value, nullptr);
  Check(status, "clGetMemObjectInfo");
  return value;
}

}  // namespace

Buffer::Buffer(Owned<cl_mem> memory, cl_context context, int64_t bytes, bool pooled)
    : memory_(std::move(memory)),
      context_(context),
      bytes_(bytes),
      pooled_(pooled),
      id_(NextBufferId()) {}

cl_mem Buffer::Image(const ImageShape& shape, const std::function<void(cl_mem)>& fill) const {
  const std::lock_guard lock(views_mutex_);
  if (const auto found = images_.find(shape); found != images_.end()) return found->second.get();
  const cl_image_format format = {CL_RGBA, ChannelType(shape.dtype)};
  cl_image_desc description = {};
  description.image_type = shape.height == 0 ? CL_MEM_OBJECT_IMAGE1D_BUFFER : CL_MEM_OBJECT_IMAGE2D;
  description.image_width = shape.width;
  description.image_height = shape.height;
  if (!fill) {
    if (shape.height > 0) description.image_row_pitch = shape.width * ByteSize(shape.dtype, 4);
    description.buffer = handle();
  }
  Owned<cl_mem> image = Create("clCreateImage", Driver().CreateImage, context_, CL_MEM_READ_ONLY,
                               &format, &description, nullptr);
  if (fill) fill(image.get());
  return (images_[shape] = std::move(image)).get();
}

std::shared_ptr<const Buffer> Buffer::Part(int64_t offset, int64_t bytes) const {
  const std::lock_guard lock(views_mutex_);
  if (const auto found = parts_.find({offset, bytes}); found != parts_.end()) return found->second;
  if (parts_.size() >= kMostParts) parts_.clear();
  const cl_buffer_region region = {static_cast<size_t>(offset), static_cast<size_t>(bytes)};
  Owned<cl_mem> memory = Create("clCreateSubBuffer", Driver().CreateSubBuffer, handle(), 0,
                                CL_BUFFER_CREATE_TYPE_REGION, &region);
  return parts_[{offset, bytes}] = std::make_shared<Buffer>(std::move(memory), context_, bytes);
}

// A CPU's memory is the host's anyway. Asked for as that, it is allocated at once; PoCL otherwise
// waits for the first use, and aborts if there is none left.
BufferPool::BufferPool(cl_context context, const DeviceInfo& device)
    : context_(context),
      max_allocation_bytes_(device.max_allocation_bytes),
      common_flags_(device.type == DeviceType::kCpu ? CL_MEM_ALLOC_HOST_PTR : 0) {}

std::shared_ptr<Buffer> BufferPool::Allocate(int64_t bytes, cl_mem_flags flags) {
  // OpenCL has no empty buffers.
  return Lend(CreateBuffer(std::max<int64_t>(bytes, 4), flags, /*pooled=*/false));
}

std::shared_ptr<Buffer> BufferPool::Acquire(int64_t bytes) {
  std::unique_ptr<Buffer> buffer = TakeSpare(bytes);
  if (buffer == nullptr) {
    buffer = CreateBuffer(SizeClass(bytes), CL_MEM_READ_WRITE, /*pooled=*/true);
  }
  {
    const std::lock_guard lock(mutex_);
    lent_bytes_ += buffer->bytes();
    peak_lent_bytes_ = std::max(peak_lent_bytes_, lent_bytes_);
  }
  return Lend(std::move(buffer));
}

void BufferPool::FreeSpares() {
  const std::lock_guard lock(mutex_);
  spares_.clear();
  bytes_allocated_ -= std::exchange(spare_bytes_, 0);
  peak_lent_bytes_ = lent_bytes_;
}

// Four classes to a power of two, so that a tensor that keeps growing seldom needs a new buffer.
int64_t BufferPool::SizeClass(int64_t bytes) const {
  if (bytes <= kSmallestPooledBytes) return kSmallestPooledBytes;
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 4);
  return std::max(bytes, std::min((bytes + step - 1) / step * step, max_allocation_bytes_));
}

int64_t BufferPool::LargestFor(int64_t bytes) { return std::max(2 * bytes, kSmallestPooledBytes); }

std::unique_ptr<Buffer> BufferPool::CreateBuffer(int64_t bytes, cl_mem_flags flags, bool pooled) {
  if (bytes > max_allocation_bytes_) {
    Fail(ErrorKind::kLimit, "a buffer of ", bytes,
         " bytes is past the device's allocation limit of ", max_allocation_bytes_);
  }
  flags |= common_flags_;
  cl_int status = CL_SUCCESS;
  cl_mem memory = Driver().CreateBuffer(context_, flags, bytes, nullptr, &status);
  if (status != CL_SUCCESS) {
    FreeSpares();
    memory = Driver().CreateBuffer(context_, flags, bytes, nullptr, &status);
  }
  if (status != CL_SUCCESS) {
    Fail(ErrorKind::kDevice, "clCreateBuffer failed for ", bytes, " bytes, with ",
         bytes_allocated(), " in use: ", DescribeStatus(status));
  }
  ++allocations_;
  bytes_allocated_ += bytes;
  return std::make_unique<Buffer>(Owned<cl_mem>(memory), context_, bytes, pooled);
}

std::unique_ptr<Buffer> BufferPool::TakeSpare(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto best = spares_.lower_bound({bytes, 0});
  if (best == spares_.end() || best->second.buffer->bytes() > LargestFor(bytes)) {
    // Only a miss evicts, so runs that repeat never do.
    ShrinkSpares(peak_lent_bytes_ + kSpareAllowance);
    return nullptr;
  }
  std::unique_ptr<Buffer> buffer = std::move(best->second.buffer);
  spares_.erase(best);
  spare_bytes_ -= buffer->bytes();
  return buffer;
}

void BufferPool::ShrinkSpares(int64_t limit) {
  while (spare_bytes_ > limit) {
    const auto oldest = std::ranges::min_element(
        spares_, {}, [](const auto& entry) { return entry.second.return_number; });
    spare_bytes_ -= oldest->second.buffer->bytes();
    bytes_allocated_ -= oldest->second.buffer->bytes();
    spares_.erase(oldest);
  }
}

std::shared_ptr<Buffer> BufferPool::Lend(std::unique_ptr<Buffer> buffer) {
  return {buffer.release(), [weak_pool = weak_from_this()](Buffer* returned) {
            std::unique_ptr<Buffer> owned(returned);
            if (const auto pool = weak_pool.lock()) pool->TakeBack(std::move(owned));
          }};
}

void BufferPool::TakeBack(std::unique_ptr<Buffer> buffer) {
  if (!buffer->pooled()) {
    bytes_allocated_ -= buffer->bytes();
    return;
  }
  const std::lock_guard lock(mutex_);
  lent_bytes_ -= buffer->bytes();
  spare_bytes_ += buffer->bytes();
  const std::pair key(buffer->bytes(), buffer->id());
  spares_[key] = {std::move(buffer), ++returns_};
}

std::shared_ptr<DeviceMemory> WrapBuffer(const Device& device, void* cl_mem_handle, int64_t bytes) {
  auto* memory = static_cast<cl_mem>(cl_mem_handle);
  if (memory == nullptr) Fail(ErrorKind::kInvalidInput, "the cl_mem is null");
  auto* context = MemoryInfo<cl_context>(memory, CL_MEM_CONTEXT);
  if (context != device.context_handle()) {
    Fail(ErrorKind::kInvalidInput, "the cl_mem belongs to another OpenCL context");
  }
  if (MemoryInfo<cl_mem_object_type>(memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER) {
    Fail(ErrorKind::kInvalidInput, "the cl_mem is not a buffer");
  }
  const auto size = static_cast<int64_t>(MemoryInfo<size_t>(memory, CL_MEM_SIZE));
  if (size < bytes) {
    Fail(ErrorKind::kInvalidInput, "the cl_mem holds ", size, " bytes, but the tensor needs ",
         bytes);
  }
  Check(Driver().RetainMemObject(memory), "clRetainMemObject");
  return std::make_shared<Buffer>(Owned<cl_mem>(memory), context, size);
}

void* BufferHandle(const DeviceMemory& buffer) {
  return static_cast<const Buffer&>(buffer).handle();
}

}  // namespace onnxcl::ocl
