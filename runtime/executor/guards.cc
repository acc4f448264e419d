#include "runtime/executor/guards.h"

#include <algorithm>
#include <set>
#include <string>

#include "runtime/base/error.h"

namespace onnxcl::executor {
namespace {

using planner::Launch;
using Kind = planner::Storage::Kind;

// An odd multiple of the alignment, to catch kernels that count on more.
constexpr int64_t kGuardBytes = 33 * planner::kStorageAlignment;
constexpr std::byte kPoison{0xFF};

void WriteAndWait(ocl::Queue& queue, Location to, const std::byte* data, int64_t bytes) {
  queue.Write(*to.buffer, to.offset, data, bytes);
  queue.Finish();
}

void ReadAndWait(ocl::Queue& queue, Location from, std::byte* data, int64_t bytes) {
  queue.Read(*from.buffer, from.offset, data, bytes);
  queue.Finish();
}

}  // namespace

void Poison(ocl::Queue& queue, const ocl::Buffer& buffer) {
  const std::vector<std::byte> poison(buffer.bytes(), kPoison);
  WriteAndWait(queue, {&buffer}, poison.data(), buffer.bytes());
}

Guards::Guards(const ocl::Device& device, ocl::Queue& queue, const planner::Plan& plan,
               Span<Launch> launches, Span<int64_t> dims, Span<Location> homes)
    : queue_(queue), plan_(plan), launches_(launches), homes_(homes), locations_(homes.size()) {
  std::set<int> images;
  for (const Launch& launch : launches) {
    for (const planner::Argument& argument : launch.arguments) {
      if (argument.storage >= 0) loans_[argument.storage].is_written |= argument.written;
      if (argument.kind == planner::Argument::Kind::kTexels) images.insert(argument.storage);
    }
  }
  for (auto& [index, loan] : loans_) {
    const planner::Storage& storage = plan.storages[index];
    // An image starts where its buffer does.
    const int64_t offset =
        storage.kind == Kind::kPrepared || images.contains(index) ? 0 : kGuardBytes;
    loan.home_bytes = storage.bytes.In(dims);
    loan.before.assign(offset + planner::AlignStorage(loan.home_bytes) + kGuardBytes, kPoison);
    if (storage.kind != Kind::kTemporary && storage.kind != Kind::kOutput) {
      ReadAndWait(queue, homes[index], &loan.before[offset], loan.home_bytes);
    }
    loan.buffer = device.buffers().Allocate(std::ssize(loan.before));
    WriteAndWait(queue, {loan.buffer.get()}, loan.before.data(), std::ssize(loan.before));
    locations_[index] = {loan.buffer.get(), offset};
  }
}

void Guards::CheckAndCopyBack() {
  for (const auto& [index, loan] : loans_) {
    std::vector<std::byte> after(loan.before.size());
    ReadAndWait(queue_, {loan.buffer.get()}, after.data(), std::ssize(after));
    const int64_t offset = locations_[index].offset;
    if (!std::equal(after.begin(), after.begin() + offset, loan.before.begin())) {
      FailWithDamage("before", index);
    }
    if (!std::equal(after.rbegin(), after.rbegin() + kGuardBytes, loan.before.rbegin())) {
      FailWithDamage("past", index);
    }
    const Kind kind = plan_.storages[index].kind;
    if (!loan.is_written || kind == Kind::kInput || kind == Kind::kUploaded) {
      if (after != loan.before) FailWithDamage("into read-only", index);
    } else if (kind != Kind::kTemporary) {
      WriteAndWait(queue_, homes_[index], &after[offset], loan.home_bytes);
    }
  }
}

void Guards::FailWithDamage(const char* where, int storage) const {
  std::string suspects;
  for (const Launch& launch : launches_) {
    if (std::ranges::count(StoragesOf(launch), storage) == 0) continue;
    absl::StrAppend(&suspects, " ", launch.variant, "(", launch.parameters, ")");
  }
  Fail(ErrorKind::kInternal, "a kernel wrote ", where, " storage ", storage, ", used by", suspects);
}

}  // namespace onnxcl::executor
