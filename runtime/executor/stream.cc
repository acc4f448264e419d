#include "runtime/executor/stream.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/parallel.h"
#include "runtime/executor/cache_version.h"
#include "runtime/executor/launch_probes.h"
#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {
namespace {

// Room for inputs that grow a little in each run, such as the mask of a text.
constexpr int64_t kSpareStaging = int64_t{60} << 10;
constexpr int64_t kMostStaging = int64_t{128} << 20;
// Pieces let the copy into staging overlap the transfer out of it.
constexpr int64_t kUploadPiece = int64_t{2} << 20;
// A loop that never needs a result on the host still waits now and then, to bound what is queued.
constexpr int64_t kMostQueuedLaunches = 4096;
constexpr size_t kMostHeldObjects = 1024;

// One core copies at a quarter of the bus's speed, so several copy the pieces that have arrived.
constexpr int64_t kDownloadPiece = int64_t{1} << 20;
constexpr size_t kMostCopyingThreads = 4;

}  // namespace

void ClearUnusedBits(Tensor& tensor) {
  const int64_t used_bits = tensor.size() * Bits(tensor.dtype()) % 8;
  if (used_bits == 0) return;
  tensor.mutable_data()[tensor.byte_size() - 1] &= static_cast<std::byte>((1 << used_bits) - 1);
}

Stream::Stream(const ocl::Device& device, const ocl::Pacing& pacing, void* queue)
    : device_(device),
      queue_(device, /*profiling=*/false, queue),
      copier_(device),
      pacer_(pacing, device.info().compute_units),
      records_(pacing.records) {}

Stream::~Stream() {
  Abandon();
  FreeStaging();
}

void Stream::SetProfiling(bool profiling) {
  if (profiling && profiling_queue_ == nullptr) {
    profiling_queue_ = std::make_unique<ocl::Queue>(device_, /*profiling=*/true);
  }
  profiling_ = profiling;
}

std::shared_ptr<ocl::Buffer> Stream::NewBuffer(int64_t bytes) {
  bytes = planner::AlignStorage(bytes);
  const auto fit = recycled_.lower_bound(bytes);
  const bool reuse = fit != recycled_.end() && fit->first <= ocl::BufferPool::LargestFor(bytes);
  return *buffers_
              .insert(reuse ? recycled_.extract(fit).mapped() : device_.buffers().Acquire(bytes))
              .first;
}

void Stream::MakeRoom() {
  const size_t held = buffers_.size() + recycled_.size() + uploads_.size() + downloads_.size();
  if (launches_since_wait_ > kMostQueuedLaunches || held > kMostHeldObjects) Wait();
  std::erase_if(claimed_, [](const auto& entry) {
    // Only this and buffers_ still know it.
    const bool idle = entry.first.use_count() == 2 && entry.first->pooled();
    if (idle) entry.first->use().stream = nullptr;
    return idle;
  });
  std::erase_if(buffers_, [this](const std::shared_ptr<ocl::Buffer>& buffer) {
    const bool idle = buffer.use_count() == 1 && buffer->pooled();
    if (idle) recycled_.emplace(buffer->bytes(), buffer);
    return idle;
  });
}

std::shared_ptr<ocl::Buffer> Stream::Upload(const Tensor& tensor, int64_t least_bytes) {
  ONNXCL_SUPPORTED(tensor.dtype() != DType::kString, "strings cannot be put on a device");
  const int64_t whole_words = (tensor.byte_size() + 3) / 4 * 4;
  std::shared_ptr<ocl::Buffer> given = tensor.on_device() ? Hold(tensor) : nullptr;
  if (given != nullptr && given->bytes() >= whole_words) return given;
  std::shared_ptr<ocl::Buffer> buffer = NewBuffer(std::max(tensor.byte_size(), least_bytes));
  if (given != nullptr) {
    queue().Copy(*given, *buffer, tensor.byte_size());
  } else {
    Write(*buffer, tensor);
  }
  return buffer;
}

void Stream::Write(const ocl::Buffer& buffer, const Tensor& tensor) {
  const int64_t bytes = tensor.byte_size();
  std::byte* staged = TakeStaging(bytes);
  if (staged == nullptr) {
    uploads_.push_back(tensor);
    queue().Write(buffer, 0, tensor.data(), bytes);
    return;
  }
  for (int64_t offset = 0; offset < bytes; offset += kUploadPiece) {
    if (offset > 0) queue().Flush();
    const int64_t piece = std::min(kUploadPiece, bytes - offset);
    std::memcpy(staged + offset, tensor.data() + offset, piece);
    queue().Write(buffer, offset, staged + offset, piece);
  }
}

Tensor Stream::Download(const ocl::Buffer& buffer, DType dtype, Extents extents) {
  Tensor tensor(dtype, std::move(extents));
  Read(buffer, tensor);
  return tensor;
}

void Stream::Read(const ocl::Buffer& buffer, Tensor tensor) {
  std::byte* staged = TakeStaging(tensor.byte_size());
  downloads_.push_back(tensor);
  const int64_t bytes = tensor.byte_size();
  if (staged == nullptr) return queue().Read(buffer, 0, tensor.mutable_data(), bytes);
  const int64_t pieces = std::max<int64_t>(bytes / kDownloadPiece, 1);
  for (int64_t first = 0; first < pieces * kDownloadPiece; first += kDownloadPiece) {
    const int64_t size = bytes - first < 2 * kDownloadPiece ? bytes - first : kDownloadPiece;
    queue().Read(buffer, first, staged + first, size);
    const StagedPiece piece = {staged + first, tensor.mutable_data() + first, size};
    pieces == 1 ? staged_.push_back(piece) : arriving_.push_back({piece, queue().Mark()});
  }
}

void Stream::CopyArrivingPieces() {
  if (arriving_.empty()) return;
  queue().Flush();
  // Drivers spin while they wait, so until the launches have ended only one thread does.
  std::mutex turn;
  const auto copy = [&](size_t i) {
    {
      const std::lock_guard lock(turn);
      ocl::WaitFor(arriving_.front().second.get());
    }
    ocl::WaitFor(arriving_[i].second.get());
    arriving_[i].first.Copy();
  };
  ForEachInParallel(arriving_.size(), copy, kMostCopyingThreads);
}

void Stream::Deliver(const Tensor& from, Tensor to) {
  if (from.size() == 0 || (from.on_device() && from.buffer() == to.buffer())) return;
  // Even from host to host it goes by the queue, as earlier commands may still use `to`.
  if (!to.on_device()) return Read(*Upload(from), std::move(to));
  if (!from.on_device()) return Write(*Hold(to), from);
  queue().Copy(*Hold(from), *Hold(to), from.byte_size());
}

std::shared_ptr<ocl::Buffer> Stream::Hold(const Tensor& tensor) {
  const auto version = std::dynamic_pointer_cast<CacheVersion>(tensor.buffer());
  if (version != nullptr) Hold(version, *version->buffer());
  std::shared_ptr<ocl::Buffer> buffer =
      version != nullptr ? version->Dense(*this) : ocl::BufferOf(tensor);
  RequireOwn(*buffer);
  if (buffer->bytes() < tensor.byte_size()) {
    Fail(ErrorKind::kInvalidInput, "a device tensor of ", tensor.byte_size(),
         " bytes has a buffer of only ", buffer->bytes());
  }
  buffers_.insert(buffer);
  if (buffer->use().is_shared) Claim(buffer);
  return buffer;
}

void Stream::Hold(std::shared_ptr<DeviceMemory> memory, const ocl::Buffer& buffer) {
  RequireOwn(buffer);
  held_.push_back(std::move(memory));
}

void Stream::RequireOwn(const ocl::Buffer& buffer) const {
  if (buffer.context() != device_.context_handle()) {
    Fail(ErrorKind::kInvalidInput, "a tensor is on another device than the model");
  }
  if (const void* user = buffer.use().stream; user != nullptr && user != this) {
    Fail(ErrorKind::kInvalidInput, "another queue is still using a tensor; wait for it first");
  }
}

void Stream::Claim(const std::shared_ptr<ocl::Buffer>& buffer) {
  const void* user = nullptr;
  if (!buffer->use().stream.compare_exchange_strong(user, this) && user != this) {
    Fail(ErrorKind::kInvalidInput, "another queue is still using a tensor; wait for it first");
  }
  buffers_.insert(buffer);
  claimed_.emplace(buffer, nullptr);
  if (std::byte* address = buffer->use().address.exchange(nullptr)) queue().Unmap(*buffer, address);
}

void Stream::MapShared() {
  for (auto& [buffer, address] : claimed_) {
    if (buffer->use().is_shared && address == nullptr) address = queue().Map(*buffer);
  }
}

const ocl::Buffer& Stream::fault() {
  if (fault_ == nullptr) fault_ = Upload(Tensor(DType::kInt32, {}));
  return *fault_;
}

const ocl::Buffer& Stream::counters() {
  if (counters_ == nullptr) counters_ = Upload(Tensor(DType::kInt32, {planner::kCounterCount}));
  return *counters_;
}

void Stream::WatchFault(std::shared_ptr<const planner::Plan> plan) {
  pending_faults_.push_back({std::move(plan), Download(*fault_, DType::kInt32, {})});
}

void Stream::Probe() {
  if (is_probed_) return;
  if (pacer_.cuts() && !SlicesWork(device_)) pacer_.StopCutting();
  records_ = records_ && RecordingWorks(device_);
  is_probed_ = true;
}

void Stream::StopRecording(const std::string& cause) {
  records_ = false;
  device_.Log(LogLevel::kWarning, "not using recorded queues: " + cause);
}

void Stream::Leave(Span<Tensor> results) {
  for (const Tensor& result : results) {
    if (!result.on_device()) continue;
    const auto* version = dynamic_cast<const CacheVersion*>(result.buffer().get());
    Claim(version != nullptr ? version->buffer() : ocl::BufferOf(result));
  }
  has_left_work_ = true;
  queue().Flush();
}

void Stream::Wait() {
  const bool had_left_work = std::exchange(has_left_work_, false);
  try {
    Complete();
  } catch (const Error& error) {
    Drop();
    if (had_left_work && !unreported_) unreported_ = error;
    throw;
  }
}

void Stream::Finish() {
  const std::optional<Error> earlier = std::exchange(unreported_, std::nullopt);
  has_left_work_ = false;
  Wait();
  if (earlier) throw Error(*earlier);
}

void Stream::Complete() {
  MapShared();
  const Pacer::Clock::time_point start = Pacer::Clock::now();
  CopyArrivingPieces();
  queue().Finish();
  pacer_.Learn(start);
  for (const StagedPiece& piece : staged_) piece.Copy();
  for (Tensor& tensor : downloads_) ClearUnusedBits(tensor);
  GrowStaging();
  Forget();
  for (const auto& [plan, word] : std::exchange(pending_faults_, {})) {
    if (word.GetInt(0) != 0) FailWithFault(plan->launches, word.GetInt(0));
  }
}

void Stream::Abandon() noexcept {
  try {
    has_left_work_ ? Wait() : MapShared();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Finish reports it.
  }
  Drop();
}

void Stream::Drop() noexcept {
  queue().Drain();
  Forget();
  pacer_.Forget();
  pending_faults_.clear();
  fault_.reset();
  counters_.reset();
}

int64_t Stream::waits() const {
  return queue_.waits() + (profiling_queue_ == nullptr ? 0 : profiling_queue_->waits());
}

std::byte* Stream::TakeStaging(int64_t bytes) {
  const int64_t offset = staging_wanted_;
  const int64_t end = offset + planner::AlignStorage(bytes);
  const int64_t most = std::min(kMostStaging, device_.info().max_allocation_bytes / 2);
  if (device_.info().unified_memory || end > most) return nullptr;
  staging_wanted_ = end;
  return staging_ != nullptr && end <= staging_->bytes() ? staging_address_ + offset : nullptr;
}

// Makes room for the next time, while nothing is using the old memory.
void Stream::GrowStaging() {
  if (staging_wanted_ <= (staging_ == nullptr ? 0 : staging_->bytes())) return;
  FreeStaging();
  const auto bytes = std::bit_ceil<uint64_t>(staging_wanted_ + kSpareStaging);
  std::shared_ptr<ocl::Buffer> buffer = device_.buffers().Allocate(
      static_cast<int64_t>(bytes), CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
  staging_address_ = queue().Map(*buffer);
  staging_ = std::move(buffer);
  queue().Finish();
}

void Stream::FreeStaging() noexcept {
  if (staging_ == nullptr) return;
  queue().Unmap(*staging_, staging_address_);
  queue().Drain();
  staging_.reset();
}

void Stream::Forget() noexcept {
  for (const auto& [buffer, address] : claimed_) {
    buffer->use().address = address;
    buffer->use().stream = nullptr;
  }
  claimed_.clear();
  launches_since_wait_ = 0;
  held_.clear();
  buffers_.clear();
  recycled_.clear();
  uploads_.clear();
  downloads_.clear();
  staged_.clear();
  arriving_.clear();
  staging_wanted_ = 0;
}

}  // namespace onnxcl::executor
