#include "runtime/cl/program.h"

#include <algorithm>
#include <vector>

#include "runtime/base/error.h"

namespace onnxcl::ocl {
namespace {

// A slice of a launch has a global offset, which OpenCL's get_group_id leaves out.
constexpr char kSlicePrelude[] = R"(static inline size_t group_in_whole_launch(uint axis) {
  return get_group_id(axis) + (uint)get_global_offset(axis) / (uint)get_local_size(axis);
}
#undef get_group_id
#define get_group_id group_in_whole_launch
#line 1
)";

std::string BuildLog(cl_program program, cl_device_id device) {
  constexpr size_t kLongestLog = 4000;
  size_t size = 0;
  Driver().GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  Driver().GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return log.substr(0, std::min(log.find('\0'), kLongestLog));
}

// For the queries that give one value for each device of the context.
template <typename T>
void ReadProgramInfo(cl_program program, cl_program_info name, std::vector<T>& values) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  const size_t bytes = values.size() * sizeof(T);
  Check(Driver().GetProgramInfo(program, name, bytes, values.data(), nullptr), "clGetProgramInfo");
}

}  // namespace

Program Program::FromSource(const Device& device, const ProgramSource& source) {
  const std::string whole = (device.pacing().slice_ms > 0 ? kSlicePrelude : "") + source.text;
  const char* text = whole.c_str();
  const size_t length = whole.size();
  Program program(device, source,
                  Create("clCreateProgramWithSource", Driver().CreateProgramWithSource,
                         static_cast<cl_context>(device.context_handle()), 1, &text, &length));
  if (source.edit_binary == nullptr) return program;
  return FromBinary(device, source, source.edit_binary(program.Binary()));
}

Program Program::FromBinary(const Device& device, const ProgramSource& source,
                            const std::string& binary) {
  auto* id = static_cast<cl_device_id>(device.device_handle());
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.c_str());
  const size_t length = binary.size();
  return {
      device, source,
      Create("clCreateProgramWithBinary", Driver().CreateProgramWithBinary,
             static_cast<cl_context>(device.context_handle()), 1, &id, &length, &bytes, nullptr)};
}

Program::Program(const Device& device, const ProgramSource& source, Owned<cl_program> unbuilt)
    : program_(std::move(unbuilt)),
      device_(static_cast<cl_device_id>(device.device_handle())),
      kernel_name_(source.kernel_name) {
  const cl_int status =
      Driver().BuildProgram(program_.get(), 1, &device_, source.options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) {
    Fail(ErrorKind::kDevice, "clBuildProgram failed for kernel ", kernel_name_, " on ",
         device.info().name, ": ", DescribeStatus(status), "\n", BuildLog(program_.get(), device_));
  }
  ReadLimit();
}

Program Program::WithKernel(std::string name) const {
  Program other = *this;
  other.kernel_name_ = std::move(name);
  other.ReadLimit();
  return other;
}

void Program::ReadLimit() {
  size_t limit = 0;
  Check(Driver().GetKernelWorkGroupInfo(NewKernel().get(), device_, CL_KERNEL_WORK_GROUP_SIZE,
                                        sizeof(limit), &limit, nullptr),
        "clGetKernelWorkGroupInfo");
  max_work_group_size_ = static_cast<int64_t>(limit);
}

Owned<cl_kernel> Program::NewKernel() const {
  return Create("clCreateKernel", Driver().CreateKernel, program_.get(), kernel_name_.c_str());
}

std::string Program::Binary() const {
  std::vector<cl_uint> count(1);
  ReadProgramInfo(program_.get(), CL_PROGRAM_NUM_DEVICES, count);
  std::vector<cl_device_id> devices(count[0]);
  ReadProgramInfo(program_.get(), CL_PROGRAM_DEVICES, devices);
  std::vector<size_t> sizes(count[0]);
  ReadProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizes);

  std::vector<std::string> binaries(count[0]);
  std::vector<char*> targets(count[0]);
  for (size_t i = 0; i < sizes.size(); ++i) {
    binaries[i].resize(sizes[i]);
    targets[i] = binaries[i].data();
  }
  ReadProgramInfo(program_.get(), CL_PROGRAM_BINARIES, targets);
  const auto ours = std::ranges::find(devices, device_);
  return ours == devices.end() ? "" : binaries[ours - devices.begin()];
}

}  // namespace onnxcl::ocl
