#include "runtime/frames/hardware_buffer.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "runtime/base/error.h"
#include "runtime/cl/import.h"
#include "runtime/frames/android_buffers.h"

namespace onnxcl::frames {
namespace {

// More than a camera keeps in flight.
constexpr size_t kMostImports = 16;

// Null where the system lacks one of them.
const android::Functions* FindAndroid() {
  static const std::optional<android::Functions> found = []() -> std::optional<android::Functions> {
    void* library = dlopen(android::kLibrary, RTLD_NOW | RTLD_LOCAL);
    const auto find = [&](auto& function, const char* name) {
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
          dlsym(library, absl::StrCat("AHardwareBuffer_", name).c_str()));
      return function != nullptr;
    };
    android::Functions all = {};
    if (library != nullptr && find(all.allocate, "allocate") && find(all.acquire, "acquire") &&
        find(all.release, "release") && find(all.describe, "describe") &&
        find(all.lock_planes, "lockPlanes") && find(all.unlock, "unlock")) {
      return all;
    }
    return std::nullopt;
  }();
  return found ? &*found : nullptr;
}

const android::Functions& Android() {
  ONNXCL_SUPPORTED(FindAndroid() != nullptr, "hardware buffers need Android 10 or later");
  return *FindAndroid();
}

std::shared_ptr<void> Retained(void* buffer) {
  Android().acquire(buffer);
  return {buffer, Android().release};
}

Frame LockedFor(uint64_t usage, Frame frame) {
  void* buffer = frame.hardware_buffer;
  android::Description description = {};
  Android().describe(buffer, &description);
  android::Planes planes = {};
  if (const int status = Android().lock_planes(buffer, usage, -1, nullptr, &planes); status != 0) {
    Fail(ErrorKind::kInvalidInput, "the hardware buffer cannot be locked (error ", status,
         "); its usage must let the CPU read it");
  }
  const std::shared_ptr<void> lock(
      buffer, [kept = Retained(buffer)](void* locked) { Android().unlock(locked, nullptr); });
  const bool is_rgba = description.format == android::kRgba || description.format == android::kRgbx;
  ONNXCL_SUPPORTED(is_rgba || (planes.count == 3 && planes.planes[0].pixel_stride == 1),
                   "a hardware buffer of format ", description.format,
                   " is neither RGBA nor YUV of 8 bits");
  frame.hardware_buffer = nullptr;
  frame.format = is_rgba ? PixelFormat::kRgba : PixelFormat::kYuv420;
  if (frame.width == 0 && frame.height == 0) {
    frame.width = static_cast<int>(description.width);
    frame.height = static_cast<int>(description.height);
  }
  for (int i = 0; i < (is_rgba ? 1 : 3); ++i) {
    const auto [data, pixel_stride, row_stride] = planes.planes[i];
    const int shift = i > 0 ? 1 : 0;
    const int64_t bytes = int64_t{(description.height - 1) >> shift} * row_stride +
                          int64_t{(description.width - 1) >> shift} * pixel_stride +
                          (is_rgba ? 4 : 1);
    frame.planes[i] = {Tensor::Borrow(DType::kUInt8, {bytes}, data, lock), 0, row_stride,
                       pixel_stride};
  }
  return frame;
}

// Only a kernel may read imported memory.
Tensor ReadThroughKernel(executor::Stream& stream, const std::shared_ptr<ocl::Buffer>& buffer,
                         int64_t bytes) {
  const executor::EntryMemory copy = {stream.NewBuffer(bytes), DType::kUInt8, bytes};
  stream.copier().Copy(stream.queue(), executor::EntryShape({bytes}, 0),
                       {buffer, DType::kUInt8, bytes}, copy, {0}, {bytes});
  Tensor seen = stream.Download(*copy.buffer, DType::kUInt8, {bytes});
  stream.Wait();
  return seen;
}

}  // namespace

Frame Locked(const Frame& frame) { return LockedFor(android::kCpuReads, frame); }

Importer::Importer(const ocl::Device& device, executor::Stream& stream)
    : device_(device), stream_(stream), imports_(ocl::ImportsHardwareBuffers(device.info())) {}

Frame Importer::Resolve(const Frame& frame) {
  auto known = std::ranges::find(recent_, frame.hardware_buffer,
                                 [](const Import& import) { return import.hardware_buffer.get(); });
  if (known == recent_.end()) {
    Frame locked = Locked(frame);
    if (!imports_) return locked;
    std::optional<Frame> imported;
    try {
      imported =
          Imported(Locked({.hardware_buffer = frame.hardware_buffer}), frame.hardware_buffer);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDevice) throw;
      imports_ = false;
      device_.Log(LogLevel::kWarning,
                  absl::StrCat("copying frames instead of importing them: ", error.what()));
    }
    if (!imported) return locked;
    // Imported has just waited, so nothing reads the oldest.
    if (recent_.size() == kMostImports) recent_.pop_back();
    known = recent_.insert(recent_.end(), {Retained(frame.hardware_buffer), *imported});
  }
  recent_.splice(recent_.begin(), recent_, known);
  Frame resolved = frame;
  resolved.hardware_buffer = nullptr;
  resolved.format = known->frame.format;
  resolved.planes = known->frame.planes;
  if (frame.width == 0 && frame.height == 0) {
    resolved.width = known->frame.width;
    resolved.height = known->frame.height;
  }
  ++imported_frames_;
  return resolved;
}

std::optional<Frame> Importer::Imported(const Frame& locked, void* hardware_buffer) {
  const int count = locked.format == PixelFormat::kRgba ? 1 : 3;
  const auto start_of = [&](int i) {
    return reinterpret_cast<intptr_t>(locked.planes[i].memory.data());
  };
  const Plane& first = locked.planes[0];
  const std::byte* row = first.memory.data() + locked.height / 2 * first.row_stride;
  if (std::memcmp(row, row + first.pixel_stride, (locked.width - 1) * first.pixel_stride) == 0) {
    return std::nullopt;
  }
  intptr_t base = start_of(0);
  intptr_t end = base;
  for (int i = 0; i < count; ++i) {
    base = std::min(base, start_of(i));
    end = std::max<intptr_t>(end, start_of(i) + locked.planes[i].memory.size());
  }
  const std::shared_ptr<ocl::Buffer> buffer = ocl::ImportHardwareBuffer(device_, hardware_buffer);
  if (end - base > buffer->bytes()) {
    Fail(ErrorKind::kDevice, "an imported buffer lacks some of its planes");
  }
  const Tensor seen = ReadThroughKernel(stream_, buffer, end - base);
  Frame imported = locked;
  for (int i = 0; i < count; ++i) {
    Plane& plane = imported.planes[i];
    plane.offset = start_of(i) - base;
    if (std::memcmp(seen.data() + plane.offset, plane.memory.data(), plane.memory.size()) != 0) {
      Fail(ErrorKind::kDevice, "kernels see other bytes in an imported buffer than the host does");
    }
    plane.memory = Tensor::OnDevice(DType::kUInt8, {plane.offset + plane.memory.size()}, buffer);
  }
  return imported;
}

std::optional<bool> ProbeImport(const ocl::Device& device) {
  if (FindAndroid() == nullptr || !ocl::ImportsHardwareBuffers(device.info())) return std::nullopt;
  const uint64_t usage = android::kCpuReads | android::kCpuWrites | android::kGpuReads;
  const android::Description description = {320, 240, 1, android::kYuv420, usage};
  void* buffer = nullptr;
  if (Android().allocate(&description, &buffer) != 0) return std::nullopt;
  const std::shared_ptr<void> owner(buffer, Android().release);
  const Frame frame = {.hardware_buffer = buffer};
  for (Plane plane : LockedFor(android::kCpuWrites, frame).planes) {
    for (int64_t i = 0; i < plane.memory.size(); ++i) plane.memory.SetInt(i, i % 251);
  }
  executor::Stream stream(device);
  Importer importer(device, stream);
  importer.Resolve(frame);
  return importer.imported_frames() > 0;
}

}  // namespace onnxcl::frames
