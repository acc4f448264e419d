#pragma once

#include <map>
#include <vector>

#include "runtime/compiler/checks/box.h"

namespace onnxcl::compiler {

// The positions of the box's elements in the operand's storage, in row-major order.
std::vector<int64_t> PositionsOf(const planner::Operand& operand, const Box& box);

// The contents of some of a plan's storages, on the host.
class HostMemory {
 public:
  // Every operand of the sites: the model's own constants, and made-up numbers for the rest. An odd
  // `seed` gives only positive floats, for the functions that need those.
  static HostMemory MadeUp(const planner::Plan& plan, Span<const planner::Site*> sites, int seed);

  // Null if it has none.
  const Tensor* Find(int storage) const;
  void Set(int storage, Tensor contents) { storages_[storage] = std::move(contents); }

  // The operand's whole storage, as one axis of the operand's type.
  Tensor Flat(const planner::Operand& operand) const;
  Tensor Read(const planner::Operand& operand, const Box& box) const;
  void Write(const planner::Operand& operand, const Box& box, const Tensor& values);

 private:
  std::map<int, Tensor> storages_;
};

}  // namespace onnxcl::compiler
