#pragma once

#include <array>
#include <cstdint>

#include "runtime/frames/frame.h"

namespace onnxcl::frames {

// A conversion as the numbers that cl_kernels/standalone/convert_frame.cl takes, and explains.
struct Sampling {
  using Ints = std::array<int32_t, 4>;
  using Floats = std::array<float, 4>;

  // Throws kInvalidInput.
  Sampling(const Frame& frame, const Conversion& conversion);

  DType dtype;
  Extents extents;
  Ints source;
  Ints turn;
  Ints target;
  Ints image;
  Ints walk;
  Floats zoom;
  std::array<Floats, 3> to_color;
  Floats gain;
  Floats bias;
};

// What the kernel computes, for channels in host memory.
Tensor ConvertOnHost(const Channels& channels, const Sampling& sampling);

}  // namespace onnxcl::frames
