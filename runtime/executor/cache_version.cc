#include "runtime/executor/cache_version.h"

#include <algorithm>
#include <functional>

#include "runtime/base/error.h"
#include "runtime/executor/stream.h"

namespace onnxcl::executor {
namespace {

bool AllAtMost(const Positions& a, const Positions& b) {
  return std::ranges::equal(a, b, std::less_equal<>());
}

Positions EndsAfter(const AppendStep& step) {
  Positions ends = step.starts;
  for (int64_t& end : ends) end = std::min(end + step.count, step.extents[step.axis]);
  return ends;
}

}  // namespace

struct CacheVersion::Store {
  Store(const EntryShape& shape, int axis) : shape(shape), axis(axis) {}

  EntryShape shape;
  int axis;
  EntryMemory memory;
  EntryMemory background;
  // From here on `memory` equals the background. Only the run with the latest version touches it.
  Positions stale_ends;

  std::mutex mutex;
  std::vector<const CacheVersion*> versions;
};

CacheVersion::CacheVersion(std::shared_ptr<Store> store, DType dtype, Extents extents,
                           Positions ends)
    : store_(std::move(store)),
      dtype_(dtype),
      extents_(std::move(extents)),
      ends_(std::move(ends)) {
  store_->versions.push_back(this);
}

CacheVersion::~CacheVersion() {
  const std::lock_guard lock(store_->mutex);
  std::erase(store_->versions, this);
}

int CacheVersion::axis() const { return store_->axis; }
int64_t CacheVersion::length() const { return std::ranges::max(ends_); }
const std::shared_ptr<ocl::Buffer>& CacheVersion::buffer() const { return store_->memory.buffer; }

std::shared_ptr<CacheVersion> CacheVersion::Of(const Tensor& tensor) {
  auto version = std::dynamic_pointer_cast<CacheVersion>(tensor.buffer());
  const bool is_unchanged = version != nullptr && version->dtype_ == tensor.dtype() &&
                            version->extents_ == tensor.extents() && !version->given_out();
  return is_unchanged ? version : nullptr;
}

std::shared_ptr<CacheVersion> CacheVersion::Append(Stream& stream, const Tensor* past,
                                                   const AppendStep& step) {
  if (const auto earlier = past != nullptr ? Of(*past) : nullptr) {
    stream.Hold(earlier, *earlier->buffer());
    if (auto version = earlier->Extend(step)) {
      stream.Hold(version, *version->buffer());
      version->RestoreBackground(stream, earlier->ends_, step);
      return version;
    }
  }
  return Fork(stream, past, step);
}

std::shared_ptr<CacheVersion> CacheVersion::Extend(const AppendStep& step) const {
  Store& store = *store_;
  const bool wraps = std::ranges::max(step.starts) + step.count > step.extents[step.axis];
  if (wraps || store.axis != step.axis || store.memory.dtype != step.stored ||
      store.memory.capacity != step.capacity || (store.background.buffer && !step.keeps_rest) ||
      !AllAtMost(ends_, step.starts)) {
    return nullptr;
  }
  std::unique_lock lock(store.mutex);
  for (const CacheVersion* other : store.versions) {
    if (!AllAtMost(other->ends_, ends_)) return nullptr;
  }
  auto* version = new CacheVersion(store_, step.dtype, step.extents, EndsAfter(step));
  lock.unlock();
  return std::shared_ptr<CacheVersion>(version);
}

std::shared_ptr<CacheVersion> CacheVersion::Fork(Stream& stream, const Tensor* past,
                                                 const AppendStep& step) {
  const EntryShape shape(step.extents, step.axis);
  const auto new_memory = [&] {
    return EntryMemory{stream.NewBuffer(shape.Bytes(step.stored, step.capacity)), step.stored,
                       step.capacity};
  };
  const Positions zeros(shape.batch, 0);
  const Positions whole(shape.batch, step.capacity);
  auto store = std::make_shared<Store>(shape, step.axis);
  store->memory = new_memory();
  if (past != nullptr) {
    const Positions& kept = step.keeps_rest ? whole : step.starts;
    if (const auto earlier = Of(*past); earlier != nullptr && earlier->axis() == step.axis) {
      earlier->CopyTo(stream, store->memory, kept);
    } else if (kept != zeros) {
      const EntryMemory dense = {stream.Upload(*past), past->dtype(), past->extents()[step.axis]};
      stream.copier().Copy(stream.queue(), shape, dense, store->memory, zeros, kept);
    }
  }
  // The past itself cannot serve: it may be the application's own buffer.
  if (step.keeps_rest) {
    store->background = new_memory();
    stream.copier().Copy(stream.queue(), shape, store->memory, store->background, zeros, whole);
  }
  store->stale_ends = step.keeps_rest ? step.starts : whole;
  std::shared_ptr<CacheVersion> version(
      new CacheVersion(store, step.dtype, step.extents, EndsAfter(step)));
  stream.Hold(version, *version->buffer());
  version->RestoreBackground(stream, step.starts, step);
  return version;
}

// Launches read the buffer as it is, so nothing stale may show. In a cache that grows evenly, the
// new entries cover all that would.
void CacheVersion::RestoreBackground(Stream& stream, const Positions& from,
                                     const AppendStep& step) {
  Store& store = *store_;
  bool shows = false;
  for (size_t item = 0; item < from.size(); ++item) {
    const int64_t shown_end = std::min(store.stale_ends[item], extents_[store.axis]);
    shows |= from[item] < std::min(shown_end, step.starts[item]) || ends_[item] < shown_end;
  }
  if (shows) {
    stream.copier().Copy(stream.queue(), store.shape, store.background, store.memory, from,
                         store.stale_ends);
  }
  for (size_t item = 0; item < from.size(); ++item) {
    store.stale_ends[item] = std::max(shows ? 0 : store.stale_ends[item], ends_[item]);
  }
}

void CacheVersion::CopyTo(Stream& stream, const EntryMemory& target, const Positions& ends) const {
  Positions own = ends;
  for (size_t item = 0; item < own.size(); ++item) own[item] = std::min(own[item], ends_[item]);
  EntryCopier& copier = stream.copier();
  copier.Copy(stream.queue(), store_->shape, store_->memory, target, Positions(own.size()), own);
  copier.Copy(stream.queue(), store_->shape, store_->background, target, own, ends);
}

Tensor CacheVersion::Truncated(int64_t length, bool shrinks) const {
  Extents extents = extents_;
  if (shrinks) extents[axis()] = std::min(extents[axis()], length);
  Positions ends = ends_;
  for (int64_t& end : ends) end = std::min(end, length);
  std::unique_lock lock(store_->mutex);
  auto* version = new CacheVersion(store_, dtype_, extents, std::move(ends));
  lock.unlock();
  return Tensor::OnDevice(dtype_, std::move(extents), std::shared_ptr<CacheVersion>(version));
}

std::shared_ptr<ocl::Buffer> CacheVersion::Dense(Stream& stream) const {
  if (std::shared_ptr<ocl::Buffer> buffer = given_out()) return buffer;
  const int64_t extent = extents_[axis()];
  const EntryMemory dense = {stream.NewBuffer(store_->shape.Bytes(dtype_, extent)), dtype_, extent};
  CopyTo(stream, dense, Positions(ends_.size(), extent));
  return dense.buffer;
}

const ocl::Buffer& CacheVersion::GiveOut(const ocl::Device& device) {
  if (const auto buffer = given_out()) return *buffer;
  Stream stream(device);
  stream.Hold(nullptr, *buffer());
  std::shared_ptr<ocl::Buffer> dense = Dense(stream);
  stream.Wait();
  const std::lock_guard lock(given_out_mutex_);
  if (given_out_ == nullptr) given_out_ = std::move(dense);
  return *given_out_;
}

std::shared_ptr<ocl::Buffer> CacheVersion::given_out() const {
  const std::lock_guard lock(given_out_mutex_);
  return given_out_;
}

void* DenseHandle(const ocl::Device& device, const Tensor& tensor) {
  const auto version = std::dynamic_pointer_cast<CacheVersion>(tensor.buffer());
  return version != nullptr ? version->GiveOut(device).handle()
                            : ocl::BufferHandle(*tensor.buffer());
}

}  // namespace onnxcl::executor
