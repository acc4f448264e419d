#pragma once

#include <list>
#include <memory>
#include <optional>

#include "runtime/executor/stream.h"
#include "runtime/frames/frame.h"

// Frames in Android's AHardwareBuffers. They need Android 10, and must be readable by the CPU.
namespace onnxcl::frames {

// The frame with planes in host memory, which stays locked while they live.
Frame Locked(const Frame& frame);

// Lets kernels read hardware buffers in place. No specification says where the planes lie in an
// imported buffer, so each is compared with what the host sees before it is trusted.
class Importer {
 public:
  // Both must outlive this.
  Importer(const ocl::Device& device, executor::Stream& stream);

  // The frame with planes on the device, or else Locked. Waits when it first sees a buffer.
  Frame Resolve(const Frame& frame);
  int64_t imported_frames() const { return imported_frames_; }

 private:
  struct Import {
    // Keeps the buffer, so that no other takes its address.
    std::shared_ptr<void> hardware_buffer;
    Frame frame;
  };

  // Empty if the frame is too even to show a wrong address. Throws kDevice if it is wrong.
  std::optional<Frame> Imported(const Frame& locked, void* hardware_buffer);

  const ocl::Device& device_;
  executor::Stream& stream_;
  bool imports_;
  std::list<Import> recent_;  // The latest first.
  int64_t imported_frames_ = 0;
};

// Whether a YUV buffer of the system's can be imported. Empty if the system or driver has no way.
std::optional<bool> ProbeImport(const ocl::Device& device);

}  // namespace onnxcl::frames
