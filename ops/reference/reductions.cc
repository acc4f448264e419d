#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "ops/reference/primitives.h"

namespace onnxcl::reference {
namespace {

// Splits a tensor into the groups of elements that differ only along some axes. Element j of
// group i is at starts[i] + offsets[j].
struct Groups {
  Groups(const Extents& extents, Span<int> axes) {
    Extents across = extents;
    Extents within(extents.size(), 1);
    for (const int axis : axes) std::swap(across[axis], within[axis]);
    const Extents strides = RowMajorStrides(extents);
    starts = Positions(across, strides);
    offsets = Positions(within, strides);
  }

  std::vector<int64_t> starts;
  std::vector<int64_t> offsets;
};

// The first input, or the prologue that stands in for it.
Array Operand(const Call& call) {
  const ir::Expr& prologue = call.node.prologue;
  if (prologue.empty()) {
    const Tensor& x = call.inputs[0];
    return {ComputeType(x.dtype()), x.extents(), LoadAll(x)};
  }
  const Extents domain = call.Resolve(call.node.domain);
  return {prologue->dtype, domain, EvaluateFormula(call, prologue, domain)};
}

Number Fold(ir::Combine combine, const Number* group, Span<int64_t> offsets, DType dtype) {
  Number total = group[0];
  for (const int64_t offset : offsets.subspan(1)) {
    total = Combine(combine, total, group[offset], dtype);
  }
  return total;
}

int64_t IndexOfExtreme(const ir::ReduceOp& op, const Number* group, Span<int64_t> offsets,
                       DType dtype) {
  const Number extreme = Fold(op.combine, group, offsets, dtype);
  int64_t found = 0;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    const Number x = group[offsets[i]];
    if (IsNan(x, dtype) != IsNan(extreme, dtype)) continue;
    if (Less(x, extreme, dtype) || Less(extreme, x, dtype)) continue;
    found = i;
    if (op.gives == ir::ReduceOp::Gives::kFirstIndex) break;
  }
  return found;
}

template <typename T>
Numbers SumRows(const Tensor& x) {
  const int64_t length = x.extents().back();
  Numbers sums;
  for (int64_t first = 0; first < x.size(); first += length) {
    uint64_t sum = 0;
    const std::byte* row = x.data() + first * sizeof(T);
    for (int64_t i = 0; i < length; ++i) {
      T element = 0;
      std::memcpy(&element, row + i * sizeof(T), sizeof(T));
      sum += static_cast<uint64_t>(element);
    }
    sums.push_back(Integer(static_cast<int64_t>(sum)));
  }
  return sums;
}

// The executor counts a text's mask for every token, which the general way is too slow for. Empty
// for anything but the sums of rows of wide integers, cast or not.
Numbers CountOfMask(const Call& call, const ir::ReduceOp& op) {
  const auto is_wide = [](DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; };
  ir::Expr element = call.node.prologue;
  if (!element.empty()) {
    if (element->op == ir::ExprOp::kCast && is_wide(element->dtype)) {
      element = ir::Expr(element->operands[0]);
    }
    if (element->op != ir::ExprOp::kRead ||
        call.inputs[element->index].extents() != call.Resolve(call.node.domain)) {
      return {};
    }
  }
  const Tensor& x = call.inputs[element.empty() ? 0 : element->index];
  if (op.combine != ir::Combine::kSum || op.axes != std::vector{x.rank() - 1} ||
      !is_wide(x.dtype())) {
    return {};
  }
  return x.dtype() == DType::kInt64 ? SumRows<int64_t>(x) : SumRows<int32_t>(x);
}

}  // namespace

Numbers Compute(const Call& call, const ir::ReduceOp& op) {
  if (Numbers counts = CountOfMask(call, op); !counts.empty()) return counts;
  const Array x = Operand(call);
  const Groups groups(x.extents, op.axes);
  Numbers result;
  for (const int64_t start : groups.starts) {
    const Number* group = &x.numbers[start];
    result.push_back(op.gives == ir::ReduceOp::Gives::kValue
                         ? Fold(op.combine, group, groups.offsets, x.dtype)
                         : Integer(IndexOfExtreme(op, group, groups.offsets, x.dtype)));
  }
  return result;
}

Numbers Compute(const Call& call, const ir::PrefixOp& op) {
  Array x = Operand(call);
  Groups groups(x.extents, {op.axis});
  if (op.reverse) std::ranges::reverse(groups.offsets);
  const Number identity = Integer(op.combine == ir::Combine::kProduct ? 1 : 0);
  for (const int64_t start : groups.starts) {
    Number total = Convert(identity, DType::kInt64, x.dtype);
    for (const int64_t offset : groups.offsets) {
      Number& element = x.numbers[start + offset];
      const Number before = total;
      total = Combine(op.combine, total, element, x.dtype);
      element = op.exclusive ? before : total;
    }
  }
  return std::move(x.numbers);
}

Numbers Compute(const Call& call, const ir::SortOp& op) {
  const Array x = Operand(call);
  const Groups from(x.extents, {op.axis});
  const Groups to(call.extents, {op.axis});
  Numbers result(ElementCount(call.extents));
  std::vector<int64_t> order(from.offsets.size());
  for (size_t group = 0; group < from.starts.size(); ++group) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t first, int64_t second) {
      if (op.descending) std::swap(first, second);
      const Number a = x.numbers[from.starts[group] + from.offsets[first]];
      const Number b = x.numbers[from.starts[group] + from.offsets[second]];
      return IsNan(b, x.dtype) ? !IsNan(a, x.dtype) : Less(a, b, x.dtype);
    });
    for (size_t i = 0; i < to.offsets.size(); ++i) {
      result[to.starts[group] + to.offsets[i]].integer = order[i];
    }
  }
  return result;
}

void SoftmaxInPlace(Array& x, const ir::SoftmaxOp& op) {
  const Groups groups(x.extents, op.axes);
  for (const int64_t start : groups.starts) {
    Number* group = &x.numbers[start];
    const double largest = Fold(ir::Combine::kMax, group, groups.offsets, x.dtype).real;
    // The sum less 1, in two parts, so that small terms survive.
    double rest = 0;
    double ones = -1;
    for (const int64_t offset : groups.offsets) {
      const double shifted = group[offset].real - largest;
      (shifted == 0 ? ones : rest) += std::exp(shifted);
    }
    rest += ones;
    for (const int64_t offset : groups.offsets) {
      const double shifted = group[offset].real - largest;
      group[offset].real = op.log ? shifted - std::log1p(rest) : std::exp(shifted) / (rest + 1);
    }
  }
}

Numbers Compute(const Call& call, const ir::SoftmaxOp& op) {
  Array x = Operand(call);
  SoftmaxInPlace(x, op);
  return std::move(x.numbers);
}

Numbers Compute(const Call& call, const ir::NormOp& op) {
  Array x = Operand(call);
  const Groups groups(x.extents, op.axes);
  const auto count = static_cast<double>(groups.offsets.size());
  for (const int64_t start : groups.starts) {
    Number* group = &x.numbers[start];
    const double mean =
        op.center ? Fold(ir::Combine::kSum, group, groups.offsets, x.dtype).real / count : 0;
    double squares = 0;
    for (const int64_t offset : groups.offsets) {
      group[offset].real -= mean;
      squares += group[offset].real * group[offset].real;
    }
    const double deviation = std::sqrt(squares / count + op.epsilon);
    for (const int64_t offset : groups.offsets) group[offset].real /= deviation;
  }
  return std::move(x.numbers);
}

}  // namespace onnxcl::reference
