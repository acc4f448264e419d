#include "runtime/compiler/checks/host_memory.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <random>

#include "ops/reference/primitives.h"
#include "runtime/compiler/problem.h"
#include "runtime/ir/uniform.h"

namespace onnxcl::compiler {
namespace {

using planner::Operand;

// Made-up numbers repeat, which is quick. The period is prime, so a wrong stride seldom matches it.
constexpr int64_t kPeriod = 4093;

// What an operand is filled with.
struct Recipe {
  // Wide integers are mostly indices, so they are kept small: `first` and the `count` - 1 after it.
  int64_t first = 0;
  int64_t count = 12;
  // They are pairs of a beginning and an end.
  bool are_ranges = false;
  // Even where the model has a constant.
  bool are_forced = false;
  double largest_float = 1;
  // Every element, where the planner knew that and a kernel may rely on it.
  std::optional<double> uniform = std::nullopt;
};

Recipe RecipeFor(const planner::Site& site, size_t input) {
  if (site.node.Is<ir::MatMulOp>()) {
    return {.uniform = ir::UniformNumber(*site.node.inputs[input])};
  }
  const auto* attention = site.node.As<ir::AttentionOp>();
  if (attention != nullptr && attention->has_range && input == 3) {
    return {.count = site.inputs[1].shape.back().actual(), .are_ranges = true};
  }
  if (site.node.Is<ir::ScatterOp>() && input == 1) {
    return {.count = Box::Whole(site.output.shape).size()};
  }
  const auto* append = site.node.As<ir::AppendOp>();
  if (append != nullptr && append->has_starts && input + 1 == append->operand_count()) {
    return {.count = 1, .are_forced = true};
  }
  // Short sequences, as the host cannot start in the middle of one.
  if (site.node.Is<ir::RecurrentOp>() && input == 5) {
    return {.first = 3, .count = 4, .are_forced = true};
  }
  // A recurrence that grows would make much of rounding.
  if ((site.node.Is<ir::RecurrentOp>() || site.node.Is<ir::LinearAttentionOp>()) && input == 1) {
    return {.largest_float = 1 / std::sqrt(site.inputs[1].shape.back().actual())};
  }
  return {};
}

Tensor Pattern(DType dtype, int64_t size, const Recipe& recipe, bool is_positive,
               std::mt19937_64& random) {
  if (recipe.uniform) {
    return Tensor::FromDoubles(dtype, {size}, std::vector<double>(size, *recipe.uniform));
  }
  Tensor pattern = RandomTensor(dtype, {size}, random);
  for (int64_t i = 0; i < size && IsFloat(dtype); ++i) {
    const double value = pattern.GetDouble(i) * recipe.largest_float;
    pattern.SetDouble(i, is_positive ? std::abs(value) : value);
  }
  for (int64_t i = 0; i < size && IsInteger(dtype) && Bits(dtype) >= 32; ++i) {
    const int64_t value = recipe.first + static_cast<int64_t>(random() % recipe.count);
    const int64_t bound = i % 2 == 0 ? value / 4 : recipe.count - value / 4;
    pattern.SetInt(i, recipe.are_ranges ? bound : value);
  }
  return pattern;
}

Tensor Repeated(const Tensor& pattern, int64_t bytes) {
  Tensor contents(DType::kUInt8, {bytes});
  for (int64_t done = 0; done < bytes; done += pattern.byte_size()) {
    std::memcpy(contents.mutable_data() + done, pattern.data(),
                std::min(pattern.byte_size(), bytes - done));
  }
  return contents;
}

}  // namespace

std::vector<int64_t> PositionsOf(const Operand& operand, const Box& box) {
  const Extents strides = Actuals(operand.strides);
  int64_t start = operand.offset.actual();
  for (size_t axis = 0; axis < strides.size(); ++axis) start += box.origin[axis] * strides[axis];
  return reference::Positions(box.extents, strides, start);
}

HostMemory HostMemory::MadeUp(const planner::Plan& plan, Span<const planner::Site*> sites,
                              int seed) {
  HostMemory memory;
  std::mt19937_64 random(seed);
  const auto fill = [&](const Operand& operand, const Recipe& recipe) {
    if (operand.storage < 0 || memory.Find(operand.storage) != nullptr) return;
    const planner::Storage& storage = plan.storages[operand.storage];
    if (storage.kind == planner::Storage::Kind::kUploaded && !recipe.are_forced) {
      return memory.Set(operand.storage, storage.tensor);
    }
    const int64_t bytes = storage.bytes.actual();
    const int64_t period = recipe.are_ranges ? 2 * kPeriod : kPeriod;
    const int64_t size = std::clamp<int64_t>(bytes * 8 / Bits(operand.dtype), 1, period);
    memory.Set(operand.storage,
               Repeated(Pattern(operand.dtype, size, recipe, seed % 2 == 1, random), bytes));
  };
  for (const planner::Site* site : sites) {
    for (size_t i = 0; i < site->inputs.size(); ++i) fill(site->inputs[i], RecipeFor(*site, i));
    fill(site->output, {});
  }
  return memory;
}

const Tensor* HostMemory::Find(int storage) const {
  const auto found = storages_.find(storage);
  return found == storages_.end() ? nullptr : &found->second;
}

Tensor HostMemory::Flat(const Operand& operand) const {
  const Tensor& contents = storages_.at(operand.storage);
  return contents.Reinterpreted(operand.dtype, {contents.byte_size() * 8 / Bits(operand.dtype)});
}

Tensor HostMemory::Read(const Operand& operand, const Box& box) const {
  Tensor values(operand.dtype, box.extents);
  if (values.size() == 0) return values;
  const Tensor flat = Flat(operand);
  int64_t index = 0;
  for (const int64_t position : PositionsOf(operand, box)) {
    values.SetBits(index++, flat.GetBits(position));
  }
  return values;
}

void HostMemory::Write(const Operand& operand, const Box& box, const Tensor& values) {
  Tensor flat = Flat(operand);
  int64_t index = 0;
  for (const int64_t position : PositionsOf(operand, box)) {
    flat.SetBits(position, values.GetBits(index++));
  }
}

}  // namespace onnxcl::compiler
