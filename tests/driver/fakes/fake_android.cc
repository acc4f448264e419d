#include "tests/driver/fakes/fake_android.h"

using onnxcl::frames::android::Description;
using onnxcl::frames::android::Planes;
using onnxcl::shim::HardwareBuffer;

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int AHardwareBuffer_allocate(const Description* description, HardwareBuffer** buffer) {
  *buffer = new HardwareBuffer(description->width, description->height);
  return 0;
}

void AHardwareBuffer_acquire(HardwareBuffer* buffer) { ++buffer->references; }

void AHardwareBuffer_release(HardwareBuffer* buffer) {
  if (--buffer->references == 0) delete buffer;
}

void AHardwareBuffer_describe(const HardwareBuffer* buffer, Description* description) {
  *description = buffer->description;
}

int AHardwareBuffer_lockPlanes(HardwareBuffer* buffer, uint64_t /*usage*/, int32_t /*fence*/,
                               const void* /*region*/, Planes* planes) {
  ++buffer->locks;
  const uint32_t stride = buffer->description.stride;
  uint8_t* v = &buffer->bytes[buffer->chroma()];
  *planes = {3, {{{buffer->bytes.data(), 1, stride}, {v + 1, 2, stride}, {v, 2, stride}}}};
  return 0;
}

int AHardwareBuffer_unlock(HardwareBuffer* buffer, int32_t* /*fence*/) {
  --buffer->locks;
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
