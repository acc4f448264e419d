#pragma once

#include "runtime/executor/stream.h"
#include "runtime/frames/hardware_buffer.h"
#include "runtime/frames/sampling.h"

namespace onnxcl::frames {

// Turns frames into tensors on one stream, in one launch each.
class Converter {
 public:
  // Both must outlive this.
  Converter(const ocl::Device& device, executor::Stream& stream)
      : device_(device), stream_(stream), importer_(device, stream) {}

  // Builds the program and checks it against the host. Throws kDevice if it answers wrongly.
  void Prepare();
  // The frame must not change until the stream's next wait.
  Tensor Convert(const Frame& frame, const Conversion& conversion);
  int64_t imported_frames() const { return importer_.imported_frames(); }

 private:
  bool AgreesWithHost();
  Tensor Launch(executor::Stream& stream, const Channels& channels, const Sampling& sampling);

  const ocl::Device& device_;
  executor::Stream& stream_;
  Importer importer_;
  ocl::Owned<cl_kernel> kernel_;
  size_t group_size_ = 1;
  bool is_prepared_ = false;
};

// The same without a device.
Tensor ConvertOnHost(const Frame& frame, const Conversion& conversion);

}  // namespace onnxcl::frames
