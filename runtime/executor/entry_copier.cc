#include "runtime/executor/entry_copier.h"

#include <algorithm>
#include <string>

#include "cl_kernels/templates.h"
#include "runtime/base/error.h"
#include "runtime/cl/program_cache.h"

namespace onnxcl::executor {
namespace {

// As in the kernel.
enum class Mode { kBytes, kWords, kNarrow, kWiden, kZeroBytes, kZeroWords };

constexpr int64_t kGroupSize = 64;
constexpr int64_t kChunk = 1024;

struct Method {
  Mode mode;
  // An entry's size in the mode's elements.
  int64_t entry_size;
};

Method MethodFor(const EntryShape& shape, const EntryMemory& from, const EntryMemory& to) {
  const bool clears = from.buffer == nullptr;
  if (!clears && from.dtype != to.dtype) {
    const bool narrows = to.dtype == DType::kFloat16;
    ONNXCL_ASSERT((narrows ? from : to).dtype == DType::kFloat32);
    return {narrows ? Mode::kNarrow : Mode::kWiden, shape.entry_size};
  }
  const int64_t bytes = ByteSize(to.dtype, shape.entry_size);
  if (bytes % 4 != 0) return {clears ? Mode::kZeroBytes : Mode::kBytes, bytes};
  return {clears ? Mode::kZeroWords : Mode::kWords, bytes / 4};
}

}  // namespace

EntryShape::EntryShape(const Extents& extents, int axis) {
  for (int i = 0; i < extents.size(); ++i) {
    if (i != axis) (i > axis ? entry_size : i == 0 ? batch : runs) *= extents[i];
  }
}

int64_t EntryShape::Bytes(DType dtype, int64_t entries) const {
  return ByteSize(dtype, batch * runs * entries * entry_size);
}

void EntryCopier::Prepare() {
  if (kernel_ != nullptr) return;
  const ocl::Program& program = device_.programs().Get(
      {.kernel_name = "copy_runs", .text = std::string(KernelTemplate("standalone/copy_runs.cl"))});
  group_size_ =
      std::min({kGroupSize, program.max_work_group_size(), device_.info().max_work_item_sizes[0]});
  kernel_ = program.NewKernel();
}

void EntryCopier::Copy(ocl::Queue& queue, const EntryShape& shape, const EntryMemory& from,
                       const EntryMemory& to, const Positions& first, const Positions& end) {
  const Method method = MethodFor(shape, from, to);
  // Neighbouring batch items with one range share a launch.
  for (int64_t item = 0, next = 0; item < shape.batch; item = next) {
    while (next < shape.batch && first[next] == first[item] && end[next] == end[item]) ++next;
    if (first[item] >= end[item]) continue;
    ONNXCL_ASSERT(end[item] <= to.capacity && (!from.buffer || end[item] <= from.capacity));
    Prepare();
    cl_uint index = 0;
    const auto set = [&](size_t size, const void* value) {
      ocl::Check(ocl::Driver().SetKernelArg(kernel_.get(), index++, size, value), "clSetKernelArg");
    };
    const auto set_number = [&](int64_t number) { set(sizeof(cl_ulong), &number); };
    for (const EntryMemory* memory : {&to, from.buffer != nullptr ? &from : &to}) {
      cl_mem handle = memory->buffer->handle();
      set(sizeof(cl_mem), &handle);
      set_number((item * shape.runs * memory->capacity + first[item]) * method.entry_size);
      set_number(memory->capacity * method.entry_size);
    }
    const int64_t length = (end[item] - first[item]) * method.entry_size;
    const int64_t chunks = (length + kChunk - 1) / kChunk;
    for (const int64_t number : {length, kChunk, chunks, static_cast<int64_t>(method.mode)}) {
      set_number(number);
    }
    const auto groups = static_cast<size_t>((next - item) * shape.runs * chunks);
    queue.Launch(kernel_.get(), {groups * group_size_, 1, 1}, {group_size_, 1, 1});
    ++launches_;
  }
}

}  // namespace onnxcl::executor
