#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/executor/bound_kernel.h"

namespace onnxcl::executor {

// Fills the buffer with 0xFF, a NaN in most float types, and waits.
void Poison(ocl::Queue& queue, const ocl::Buffer& buffer);

// Catches kernels that stray. It lends each storage of some launches a buffer of its own, with
// poison around it, and in it too for temporaries and outputs.
class Guards {
 public:
  // `homes` says where each storage is. All the arguments must outlive this.
  Guards(const ocl::Device& device, ocl::Queue& queue, const planner::Plan& plan,
         Span<planner::Launch> launches, Span<int64_t> dims, Span<Location> homes);

  // What to run the launches with, by storage.
  const std::vector<Location>& locations() const { return locations_; }
  // Waits, and takes the results home. Throws kInternal if the poison around a storage, or a
  // storage that is only to be read, has changed.
  void CheckAndCopyBack();

 private:
  struct Loan {
    std::shared_ptr<ocl::Buffer> buffer;
    // The whole buffer before the launches.
    std::vector<std::byte> before;
    // How many bytes the storage's home holds.
    int64_t home_bytes = 0;
    bool is_written = false;
  };

  [[noreturn]] void FailWithDamage(const char* where, int storage) const;

  ocl::Queue& queue_;
  const planner::Plan& plan_;
  Span<planner::Launch> launches_;
  Span<Location> homes_;
  std::vector<Location> locations_;
  std::map<int, Loan> loans_;  // By storage.
};

}  // namespace onnxcl::executor
