#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/cl/device.h"
#include "runtime/cl/driver.h"
#include "runtime/cl/program_source.h"

namespace onnxcl::ocl {

// One kernel of a built program. Thread-safe.
class Program {
 public:
  // Throws kDevice with the compiler's log.
  static Program FromSource(const Device& device, const ProgramSource& source);
  static Program FromBinary(const Device& device, const ProgramSource& source,
                            const std::string& binary);

  // Another kernel of the same program.
  Program WithKernel(std::string name) const;

  // Kernel objects hold arguments, so threads cannot share one.
  Owned<cl_kernel> NewKernel() const;
  // Empty if the driver has none to give.
  std::string Binary() const;
  // May be below the device's limit, for a kernel that needs many registers.
  int64_t max_work_group_size() const { return max_work_group_size_; }

 private:
  Program(const Device& device, const ProgramSource& source, Owned<cl_program> unbuilt);
  void ReadLimit();

  std::shared_ptr<std::remove_pointer_t<cl_program>> program_;
  cl_device_id device_;
  std::string kernel_name_;
  int64_t max_work_group_size_ = 0;
};

}  // namespace onnxcl::ocl
