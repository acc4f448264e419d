#pragma once

namespace onnxcl::ocl {

// How launches are handed to a device that may also draw the screen.
struct Pacing {
  // Long launches are cut to about this, and the queue is flushed as often. 0 does neither.
  double slice_ms = 0;
  // A first guess at the device's speed, which runs then correct.
  double gflops = 1;
  // Launches that repeat are recorded, if the driver can do that.
  bool records = false;
};

}  // namespace onnxcl::ocl
