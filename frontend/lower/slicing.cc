#include <algorithm>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "runtime/ir/append.h"

namespace onnxcl::frontend {
namespace {

void Concat(LoweringContext& c) {
  const std::vector<Value> parts = c.inputs();
  const int64_t axis = c.opset() < 4 ? c.node.Int("axis", 1) : c.node.Int("axis");
  const int along = ir::NormalizeAxis(axis, parts[0]->rank());
  c.Output(parts.size() == 2 ? ir::Append(c.builder, parts[0], parts[1], along)
                             : c.builder.Concat(parts, along));
}

std::vector<Value> SplitAlong(Builder& builder, Value x, int axis, Span<Dim> sizes) {
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    ONNXCL_REQUIRE(size >= 0, "a part has a negative size");
    parts.push_back(builder.SliceAxis(x, axis, start, size));
    start += size;
  }
  ONNXCL_REQUIRE(start == x->shape[axis], "parts of ", start.actual(), " in all do not split axis ",
                 axis, " of ", FormatShape(x->shape));
  return parts;
}

void Split(LoweringContext& c) {
  Value x = c.input(0);
  const int axis = ir::NormalizeAxis(c.node.Int("axis", 0), x->rank());
  const int count = c.output_count();
  std::vector<Dim> sizes = c.has_input(1) ? c.Dims(1) : ToShape(c.node.Ints("split"));
  if (sizes.empty()) {
    ONNXCL_REQUIRE(c.node.Int("num_outputs", count) == count, "num_outputs must be ", count);
    const Dim extent = x->shape[axis];
    sizes.assign(count, c.opset() < 18 ? extent / count : CeilDiv(extent, count));
    if (c.opset() >= 18 && sizes[0] * count != extent)
      sizes.back() = extent - sizes[0] * (count - 1);
  }
  ONNXCL_REQUIRE(sizes.size() == count, sizes.size(), " sizes for ", count, " outputs");
  const std::vector<Value> parts = SplitAlong(c.builder, x, axis, sizes);
  for (int i = 0; i < count; ++i) c.Output(i, parts[i]);
}

void SplitToSequence(LoweringContext& c) {
  Value x = c.input(0);
  const int axis = ir::NormalizeAxis(c.node.Int("axis", 0), x->rank());
  if (c.has_input(1) && c.input(1)->rank() > 0) {
    return c.OutputSequence(0, SplitAlong(c.builder, x, axis, c.Dims(1)));
  }
  const Dim size = c.has_input(1) ? c.ScalarDim(1) : 1;
  ONNXCL_REQUIRE(size > 0, "the size of the parts must be positive");
  const int64_t count = CeilDiv(x->shape[axis], size).Pin();
  ONNXCL_SUPPORTED(count <= c.builder.graph().limits().max_nodes, count, " parts are too many");
  std::vector<Dim> sizes(count, size);
  if (count > 0) sizes.back() = x->shape[axis] - size * (count - 1);
  std::vector<Value> parts = SplitAlong(c.builder, x, axis, sizes);
  if (!c.has_input(1) && !c.node.Flag("keepdims", true)) {
    for (Value& part : parts) part = c.builder.Squeeze(part, axis);
  }
  c.OutputSequence(0, std::move(parts));
}

void ConcatFromSequence(LoweringContext& c) {
  std::vector<Value> parts = c.sequence_input(0);
  ONNXCL_REQUIRE(!parts.empty(), "the sequence is empty");
  const bool stacks = c.node.Flag("new_axis");
  const int axis = ir::NormalizeAxis(c.node.Int("axis"), parts[0]->rank() + (stacks ? 1 : 0));
  if (stacks) {
    for (Value& part : parts) part = c.builder.Unsqueeze(part, axis);
  }
  c.Output(c.builder.Concat(parts, axis));
}

// The axes that a list of `count` entries refers to, in its order.
std::vector<int> ListedAxes(std::optional<std::vector<int64_t>> given, size_t count, int rank) {
  if (!given) {
    ONNXCL_REQUIRE(count <= rank, count, " entries are too many for rank ", rank);
    return AxisRange(0, static_cast<int>(count));
  }
  ONNXCL_REQUIRE(NormalizeAxes(*given, rank).size() == count, "expected ", count, " axes, not ",
                 given->size());
  std::vector<int> axes;
  for (const int64_t axis : *given) axes.push_back(ir::NormalizeAxis(axis, rank));
  return axes;
}

Dim SliceBound(Dim given, Dim extent, Dim lowest, Dim highest) {
  if (given >= 0) return highest < given ? highest : given;
  return given < lowest - extent ? lowest : given + extent;
}

void Slice(LoweringContext& c) {
  Value x = c.input(0);
  const bool is_old = c.opset() < 10;
  const std::vector<Dim> starts = is_old ? ToShape(c.node.Ints("starts")) : c.Dims(1);
  const std::vector<Dim> ends = is_old ? ToShape(c.node.Ints("ends")) : c.Dims(2);
  const std::vector<int64_t> steps = c.has_input(4) ? c.PinnedInts(4) : Extents(starts.size(), 1);
  ONNXCL_REQUIRE(ends.size() == starts.size() && steps.size() == starts.size(),
                 "starts, ends and steps differ in length");
  const auto axes = ListedAxes(c.IntsFromInputOrAttribute(3, "axes"), starts.size(), x->rank());
  std::vector<Dim> all_starts(x->rank(), 0);
  std::vector<int64_t> all_steps(x->rank(), 1);
  Shape shape = x->shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    ONNXCL_REQUIRE(steps[i] != 0, "a step is 0");
    const Dim extent = x->shape[axes[i]];
    if (extent == 0) continue;
    const bool forwards = steps[i] > 0;
    const Dim highest = forwards ? extent : extent - 1;
    const Dim start = SliceBound(starts[i], extent, 0, highest);
    const Dim end = SliceBound(ends[i], extent, forwards ? 0 : -1, highest);
    all_starts[axes[i]] = start;
    all_steps[axes[i]] = steps[i];
    shape[axes[i]] = std::max<Dim>(CeilDiv(end - start, steps[i]), 0);
  }
  c.Output(c.builder.Slice(x, std::move(all_starts), std::move(all_steps), std::move(shape)));
}

enum class PadMode { kConstant, kEdge, kReflect, kWrap };

struct Padding {
  int axis;
  Dim before;
  Dim after;
};

// Where a position up to `reach` outside an axis reads from. Fetch itself repeats the edge.
Expr PaddedSource(const Expr& position, Dim extent, Dim reach, PadMode mode) {
  if (mode == PadMode::kWrap) {
    return (position + ir::Size(RoundUp(reach, extent))) % ir::Size(extent);
  }
  if (mode != PadMode::kReflect || extent == 1) return position;
  const Expr period = ir::Size(extent * 2 - 2);
  const Expr phase = reach < extent ? Abs(position) : Abs(position) % period;
  return Min(phase, period - phase);
}

// Negative amounts crop, before the others pad.
Value Padded(Builder& builder, Value x, std::vector<Padding> paddings, PadMode mode,
             const Expr& fill) {
  for (Padding& padding : paddings) {
    const Dim start = std::max<Dim>(-padding.before, 0);
    const Dim extent = x->shape[padding.axis];
    const Dim kept = extent - start - std::max<Dim>(-padding.after, 0);
    if (kept < 0) {
      // What remains of the other side's padding is all that is left.
      const Dim left = extent + padding.before + padding.after;
      ONNXCL_REQUIRE(left >= 0, "negative pads remove more than axis ", padding.axis, " holds");
      x = builder.SliceAxis(x, padding.axis, 0, 0);
      padding = {padding.axis, left, 0};
      continue;
    }
    x = builder.SliceAxis(x, padding.axis, start, kept);
    padding = {padding.axis, std::max<Dim>(padding.before, 0), std::max<Dim>(padding.after, 0)};
  }
  std::erase_if(paddings, [](const Padding& p) { return Same(p.before, 0) && Same(p.after, 0); });
  if (paddings.empty()) return x;

  Shape shape = x->shape;
  std::vector<Expr> at = ir::Coordinates(x->rank());
  Expr inside;
  for (const auto& [axis, before, after] : paddings) {
    const Dim extent = x->shape[axis];
    ONNXCL_REQUIRE(mode == PadMode::kConstant || extent > 0, "an empty axis has nothing to repeat");
    shape[axis] = extent + before + after;
    const Expr position = at[axis] - ir::Size(before);
    const Expr within = (position >= 0) & (position < ir::Size(extent));
    inside = inside.empty() ? within : inside & within;
    const bool repeats = mode == PadMode::kReflect || mode == PadMode::kWrap;
    at[axis] = repeats ? PaddedSource(position, extent, std::max(before, after), mode) : position;
  }
  const Expr element = Fetch(x, std::move(at));
  return builder.Map(x->dtype, std::move(shape),
                     mode == PadMode::kConstant ? Select(inside, element, fill) : element);
}

PadMode ReadPadMode(const SourceNode& node) {
  const std::string mode = node.String("mode", "constant");
  if (mode == "edge") return PadMode::kEdge;
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "wrap") return PadMode::kWrap;
  return PadMode::kConstant;
}

void Pad(LoweringContext& c) {
  Value x = c.input(0);
  const std::vector<Dim> pads =
      c.opset() < 11 ? ToShape(c.node.Ints(c.opset() < 2 ? "paddings" : "pads")) : c.Dims(1);
  const size_t count = c.has_input(3) ? pads.size() / 2 : x->rank();
  ONNXCL_REQUIRE(pads.size() == 2 * count, "expected ", 2 * count, " pads, not ", pads.size());
  std::vector<Padding> paddings;
  for (const int axis : ListedAxes(c.IntsFromInputOrAttribute(3, "axes"), count, x->rank())) {
    paddings.push_back({axis, pads[paddings.size()], pads[count + paddings.size()]});
  }
  const bool has_fill = c.has_input(2) && !c.input(2)->empty();
  const Expr fill = has_fill ? ReadScalar(c.builder, c.input(2)) : Expr(c.node.Float("value", 0));
  c.Output(Padded(c.builder, x, std::move(paddings), ReadPadMode(c.node), fill));
}

// Withdrawn from the standard, but in models converted from Core ML.
void Crop(LoweringContext& c) {
  Value x = c.input(0);
  RequireRank(x, 4, "the input");
  const Shape border = ToShape(c.node.Ints("border"));
  ONNXCL_REQUIRE(border.size() == 4, "border must give left, top, right and bottom");
  Shape size = ToShape(c.node.Ints("scale"));
  if (size.empty()) {
    size = {x->shape[2] - border[1] - border[3], x->shape[3] - border[0] - border[2]};
  }
  ONNXCL_REQUIRE(size.size() == 2, "scale must give a height and a width");
  c.Output(c.builder.Slice(x, {0, 0, border[1], border[0]}, {1, 1, 1, 1},
                           {x->shape[0], x->shape[1], size[0], size[1]}));
}

void CenterCropPad(LoweringContext& c) {
  Value x = c.input(0);
  const std::vector<Dim> sizes = c.Dims(1);
  std::optional<std::vector<int64_t>> axes;
  if (c.node.Has("axes")) axes = c.node.Ints("axes");
  std::vector<Padding> paddings;
  for (const int axis : ListedAxes(axes, sizes.size(), x->rank())) {
    const Dim growth = sizes[paddings.size()] - x->shape[axis];
    const Dim before = growth < 0 ? CeilDiv(growth, 2) : growth / 2;
    paddings.push_back({axis, before, growth - before});
  }
  c.Output(Padded(c.builder, x, std::move(paddings), PadMode::kConstant, 0));
}

}  // namespace

OpRows SlicingOps() {
  return {
      Device("Concat", 1, Concat, "axis").Inputs(kAnyNumber).WithStrings(),
      Device("Split", 1, Split, "axis split num_outputs")
          .Inputs(2)
          .Outputs(kAnyNumber)
          .WithStrings(),
      Device("SplitToSequence", 11, SplitToSequence, "axis keepdims").Inputs(2).WithStrings(),
      Device("ConcatFromSequence", 11, ConcatFromSequence, "axis new_axis").WithStrings(),
      Device("Slice", 1, Slice, "axes starts ends").Inputs(5).WithStrings(),
      Device("Pad", 1, Pad, "mode=constant|edge|reflect|wrap paddings pads value")
          .Inputs(4)
          .WithStrings(),
      Device("Crop", 1, Crop, "border scale"),
      Device("CenterCropPad", 18, CenterCropPad, "axes").Inputs(2).WithStrings(),
  };
}

}  // namespace onnxcl::frontend
