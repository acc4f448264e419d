#include "runtime/compiler/checks/box.h"

#include <algorithm>
#include <optional>
#include <random>

#include "runtime/planner/operand.h"

namespace onnxcl::compiler {
namespace {

using planner::Site;

constexpr int kSamples = 6;
constexpr int64_t kSampleCost = 1 << 14;
// A sample of fewer elements would seldom meet a bad lane, so it may cost this much.
constexpr int64_t kFewestElements = 64;
constexpr int64_t kHighestSampleCost = 1 << 17;

// Negative axes count from the end.
void Widen(Box& box, const Shape& shape, int axis) {
  if (axis < 0) axis += static_cast<int>(shape.size());
  box.origin[axis] = 0;
  box.extents[axis] = shape[axis].actual();
}

void CopyAxis(const Box& from, int from_axis, Box& to, int to_axis, int64_t factor = 1) {
  to.origin[to_axis] = from.origin[from_axis] * factor;
  to.extents[to_axis] = from.extents[from_axis] * factor;
}

std::optional<std::vector<int>> RowAxes(const ir::Node& node) {
  if (const auto* op = node.As<ir::ReduceOp>()) return op->axes;
  if (const auto* op = node.As<ir::SoftmaxOp>()) return op->axes;
  if (const auto* op = node.As<ir::NormOp>()) return op->axes;
  if (const auto* op = node.As<ir::PrefixOp>()) return std::vector{op->axis};
  if (const auto* op = node.As<ir::SortOp>()) return std::vector{op->axis};
  return std::nullopt;
}

void CropRows(const Site& site, const std::vector<int>& axes, Crop& crop) {
  const bool has_prologue = !site.node.prologue.empty();
  crop.domain = crop.result;
  for (const int axis : axes) {
    Widen(crop.result, site.output.shape, axis);
    Widen(crop.domain, has_prologue ? site.node.domain : site.inputs[0].shape, axis);
  }
  if (!has_prologue) crop.operands = {crop.domain};
}

void AddOperand(const Site& site, Crop& crop, std::initializer_list<int> whole_axes) {
  const Shape& shape = site.inputs[crop.operands.size()].shape;
  crop.operands.push_back(Following(crop.result, shape));
  for (const int axis : whole_axes) Widen(crop.operands.back(), shape, axis);
}

void CropMatMul(const Site& site, const ir::MatMulOp& op, Crop& crop) {
  AddOperand(site, crop, {-1});
  AddOperand(site, crop, {-2});
  crop.depth = crop.operands[0].extents.back();
  if (op.form == ir::MatMulOp::Form::kPlain) return;
  op.form == ir::MatMulOp::Form::kInteger ? AddOperand(site, crop, {})
                                          : AddOperand(site, crop, {-2});
  AddOperand(site, crop, {-2});
}

void CropGrouped(const Site& site, Crop& crop) {
  for (const planner::Operand& input : site.inputs) {
    Box& box = crop.operands.emplace_back(Box::Whole(input.shape));
    const int axis = input.rank() == 3 ? 1 : 0;
    CopyAxis(crop.result, axis, box, axis);
  }
  crop.depth = crop.operands[0].extents.back();
}

// Only the columns are independent: those of v and of the state.
void CropLinearAttention(const Site& site, Crop& crop) {
  Widen(crop.result, site.output.shape, 0);
  for (const planner::Operand& input : site.inputs)
    crop.operands.push_back(Box::Whole(input.shape));
  for (const int input : {2, 3}) CopyAxis(crop.result, 1, crop.operands[input], 3);
  crop.depth = crop.operands[0].extents.back();
}

void CropAttention(const Site& site, const ir::AttentionOp& op, Crop& crop) {
  Widen(crop.result, site.output.shape, -1);
  AddOperand(site, crop, {-1});
  AddOperand(site, crop, {-2, -1});
  AddOperand(site, crop, {-2, -1});
  while (crop.operands.size() < op.operand_count()) AddOperand(site, crop, {-1});
  crop.domain = crop.result;
  crop.domain.extents.back() = crop.operands[1].extents.back();
  crop.depth = 2 * crop.domain.extents.back();
}

// Gives the part of the image that the result reads, and moves the pads to match.
Box CropWindow(const Shape& image, const Box& result, bool transposed, ir::Window& window) {
  Box part = Box::Whole(image);
  CopyAxis(result, 0, part, 0);
  for (size_t i = 0; i < window.size.size(); ++i) {
    const int64_t extent = part.extents[i + 2];
    const int64_t stride = window.strides[i];
    const int64_t reach = (window.size[i] - 1) * window.dilations[i];
    const int64_t pad = window.pads_begin[i].actual();
    const int64_t first = result.origin[i + 2];
    const int64_t last = first + result.extents[i + 2] - 1;
    const int64_t begin = std::clamp<int64_t>(
        transposed ? (first + pad - reach) / stride : first * stride - pad, 0, extent - 1);
    const int64_t end = std::clamp<int64_t>(
        1 + (transposed ? (last + pad) / stride : last * stride - pad + reach), begin + 1, extent);
    part.origin[i + 2] = begin;
    part.extents[i + 2] = end - begin;
    window.pads_begin[i] = pad + (transposed ? first - begin * stride : begin - first * stride);
    window.pads_end[i] = window.pads_end[i].actual() + extent - end;
  }
  return part;
}

void CropConv(const Site& site, ir::ConvOp& op, Crop& crop) {
  Box image = CropWindow(site.inputs[0].shape, crop.result, op.transposed, op.window);
  Box filters = Box::Whole(site.inputs[1].shape);
  crop.depth = filters.size() / site.output.shape[1].actual();
  if (op.groups == 1) {
    CopyAxis(crop.result, 1, filters, op.transposed ? 1 : 0);
  } else if (op.groups == site.output.shape[1].actual()) {
    const int64_t group_channels = image.extents[1] / op.groups;
    CopyAxis(crop.result, 1, image, 1, group_channels);
    CopyAxis(crop.result, 1, filters, 0, op.transposed ? group_channels : 1);
    op.groups = crop.result.extents[1];
  } else {
    Widen(crop.result, site.output.shape, 1);
  }
  crop.operands = {image, filters};
  if (!op.integer) return;
  crop.operands.push_back(Box::Whole(site.inputs[2].shape));
  crop.operands.push_back(
      Following({{crop.result.origin[1]}, {crop.result.extents[1]}}, site.inputs[3].shape));
}

// Halves the longest side that can be cut. False if none can.
bool Shrink(const Site& site, Box& box) {
  std::vector<int> axes = planner::AxisRange(0, site.output.rank());
  std::ranges::stable_sort(axes, std::greater<>(), [&](int axis) { return box.extents[axis]; });
  for (const int axis : axes) {
    Box half = box;
    half.extents[axis] = (half.extents[axis] + 1) / 2;
    if (Crop(site, half).result.extents == box.extents) continue;
    box = half;
    return true;
  }
  return false;
}

}  // namespace

Box Box::Whole(const Shape& shape) { return {Extents(shape.size()), Actuals(shape)}; }

Box Following(const Box& box, const Shape& operand) {
  Box part = Box::Whole(operand);
  const int rank = static_cast<int>(operand.size());
  const int skipped = static_cast<int>(box.extents.size()) - rank;
  for (int axis = 0; axis < rank; ++axis) {
    if (part.extents[axis] != 1) CopyAxis(box, skipped + axis, part, axis);
  }
  return part;
}

Crop::Crop(const Site& site, Box wanted) : result(std::move(wanted)), op(site.node.op) {
  const auto is_empty = [](const planner::Operand& x) { return Box::Whole(x.shape).size() == 0; };
  if (site.node.Is<ir::MapOp>() || site.node.Is<ir::AppendOp>()) return;
  if (site.node.Is<ir::BroadcastOp>()) {
    AddOperand(site, *this, {});
  } else if (const auto axes = RowAxes(site.node)) {
    CropRows(site, *axes, *this);
  } else if (const auto* product = std::get_if<ir::MatMulOp>(&op)) {
    CropMatMul(site, *product, *this);
  } else if (site.node.Is<ir::GroupedMatMulOp>()) {
    CropGrouped(site, *this);
  } else if (site.node.Is<ir::LinearAttentionOp>()) {
    CropLinearAttention(site, *this);
  } else if (const auto* attention = std::get_if<ir::AttentionOp>(&op)) {
    CropAttention(site, *attention, *this);
  } else if (auto* conv = std::get_if<ir::ConvOp>(&op); conv && !is_empty(site.inputs[0])) {
    CropConv(site, *conv, *this);
  } else if (auto* pool = std::get_if<ir::PoolOp>(&op); pool && !is_empty(site.inputs[0])) {
    operands = {CropWindow(site.inputs[0].shape, result, false, pool->window)};
    CopyAxis(result, 1, operands[0], 1);
    depth = ElementCount(pool->window.size);
  } else {
    result = Box::Whole(site.output.shape);
    domain = Box::Whole(site.node.domain);
    for (const planner::Operand& input : site.inputs) operands.push_back(Box::Whole(input.shape));
  }
}

int64_t Crop::Cost() const {
  // A formula has several steps, and multiplications run in vectors.
  int64_t cost = 16 * (result.size() + domain.size()) + result.size() * depth / 16;
  for (const Box& operand : operands) cost += operand.size();
  return cost;
}

std::vector<Box> SampleBoxes(const Site& site) {
  const Box whole = Box::Whole(site.output.shape);
  Box box = whole;
  const auto cost = [&] { return Crop(site, box).Cost(); };
  if (cost() <= kSamples * kSampleCost) return {whole};
  while (cost() > (box.size() > kFewestElements ? kSampleCost : kHighestSampleCost)) {
    if (!Shrink(site, box)) break;
  }
  const bool is_costly = box.extents == whole.extents || cost() > kSamples * kHighestSampleCost;
  std::vector<Box> boxes(is_costly ? 1 : kSamples, box);
  std::mt19937_64 random(1);
  for (size_t i = 0; i < boxes.size(); ++i) {
    for (size_t axis = 0; axis < box.extents.size(); ++axis) {
      const int64_t room = whole.extents[axis] - box.extents[axis];
      boxes[i].origin[axis] = i == 0   ? room
                              : i == 1 ? 0
                                       : static_cast<int64_t>(random() % (room + 1));
    }
  }
  return boxes;
}

}  // namespace onnxcl::compiler
