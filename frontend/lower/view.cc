#include <algorithm>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

void Reshape(LoweringContext& c) {
  Value x = c.input(0);
  Shape shape = c.opset() < 5 ? ToShape(c.node.Ints("shape")) : c.Dims(1);
  const bool zero_copies = !c.node.Flag("allowzero");
  Dim* inferred = nullptr;
  Dim known = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    Dim& extent = shape[axis];
    if (extent == -1) {
      ONNXCL_REQUIRE(inferred == nullptr, "the new shape has more than one -1");
      inferred = &extent;
      continue;
    }
    if (zero_copies && extent == 0) {
      ONNXCL_REQUIRE(axis < x->rank(), "the new shape copies axis ", axis, " of ",
                     FormatShape(x->shape));
      extent = x->shape[axis];
    }
    known *= extent;
  }
  if (inferred != nullptr) {
    ONNXCL_REQUIRE(known > 0 && x->size() / known * known == x->size(), "cannot reshape ",
                   FormatShape(x->shape), " to ", FormatShape(shape));
    *inferred = x->size() / known;
  }
  c.Output(c.builder.Reshape(x, std::move(shape)));
}

void Flatten(LoweringContext& c) {
  Value x = c.input(0);
  const int64_t given = c.node.Int("axis", 1);
  const int axis = given == x->rank() ? x->rank() : ir::NormalizeAxis(given, x->rank());
  c.Output(c.builder.Reshape(
      x, {Product(SubShape(x->shape, 0, axis)), Product(SubShape(x->shape, axis, x->rank()))}));
}

void Squeeze(LoweringContext& c) {
  Value x = c.input(0);
  std::vector<int64_t> axes = c.IntsFromInputOrAttribute(1, "axes").value_or(Extents());
  if (axes.empty()) {
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (x->shape[axis] == 1) axes.push_back(axis);
    }
  }
  c.Output(DropAxes(c.builder, x, NormalizeAxes(axes, x->rank())));
}

void Unsqueeze(LoweringContext& c) {
  Value x = c.input(0);
  const auto axes = c.IntsFromInputOrAttribute(1, "axes");
  ONNXCL_REQUIRE(axes, "axes are missing");
  Shape shape = x->shape;
  for (const int axis : NormalizeAxes(*axes, x->rank() + static_cast<int>(axes->size()))) {
    shape.insert(shape.begin() + axis, 1);
  }
  c.Output(c.builder.Reshape(x, std::move(shape)));
}

void Transpose(LoweringContext& c) {
  Value x = c.input(0);
  std::vector<int> permutation;
  for (const int64_t axis : c.node.Ints("perm")) {
    permutation.push_back(ir::NormalizeAxis(axis, x->rank()));
  }
  if (permutation.empty()) {
    permutation = AxisRange(0, x->rank());
    std::reverse(permutation.begin(), permutation.end());
  }
  c.Output(c.builder.Transpose(x, std::move(permutation)));
}

void Expand(LoweringContext& c) {
  Value x = c.input(0);
  c.Output(c.builder.Broadcast(x, ir::BroadcastShapes(x->shape, c.Dims(1))));
}

void Tile(LoweringContext& c) {
  Value x = c.input(0);
  if (c.input_count() < 3) return c.Output(c.builder.Tile(x, c.Dims(1)));
  // Before opset 6: a count and an axis.
  std::vector<Dim> repeats(x->rank(), 1);
  repeats[ir::NormalizeAxis(c.ScalarDim(2).Pin(), x->rank())] = c.ScalarDim(1);
  c.Output(c.builder.Tile(x, repeats));
}

Dim BlockSize(LoweringContext& c) {
  RequireRank(c.input(0), 4, "the input");
  ONNXCL_REQUIRE(c.node.Int("blocksize") > 0, "blocksize must be positive");
  return c.node.Int("blocksize");
}

void DepthToSpace(LoweringContext& c) {
  const Dim block = BlockSize(c);
  const std::string mode = c.node.String("mode", "DCR");
  Builder& b = c.builder;
  Value x = c.input(0);
  const Shape& in = x->shape;
  const Dim channels = in[1] / (block * block);
  Value moved = mode == "DCR"
                    ? b.Transpose(b.Reshape(x, {in[0], block, block, channels, in[2], in[3]}),
                                  {0, 3, 4, 1, 5, 2})
                    : b.Transpose(b.Reshape(x, {in[0], channels, block, block, in[2], in[3]}),
                                  {0, 1, 4, 2, 5, 3});
  c.Output(b.Reshape(moved, {in[0], channels, in[2] * block, in[3] * block}));
}

void SpaceToDepth(LoweringContext& c) {
  const Dim block = BlockSize(c);
  Builder& b = c.builder;
  const Shape& in = c.input(0)->shape;
  const Dim height = in[2] / block;
  const Dim width = in[3] / block;
  Value split = b.Reshape(c.input(0), {in[0], in[1], height, block, width, block});
  const bool channels_lead = c.node.String("mode", "DCR") == "CRD";
  c.Output(b.Reshape(b.Transpose(split, channels_lead ? std::vector{0, 1, 3, 5, 2, 4}
                                                      : std::vector{0, 3, 5, 1, 2, 4}),
                     {in[0], in[1] * block * block, height, width}));
}

}  // namespace

OpRows ViewOps() {
  return {
      {.name = "Identity", .kind = OpRow::Kind::kImport},
      Device("Reshape", 1, Reshape, "shape allowzero").Inputs(2).WithStrings(),
      Device("Flatten", 1, Flatten, "axis").WithStrings(),
      Device("Squeeze", 1, Squeeze, "axes").Inputs(2).WithStrings(),
      Device("Unsqueeze", 1, Unsqueeze, "axes").Inputs(2).WithStrings(),
      Device("Transpose", 1, Transpose, "perm").WithStrings(),
      Device("Expand", 8, Expand).Inputs(2).WithStrings(),
      Device("Tile", 1, Tile).Inputs(3).WithStrings(),
      Device("DepthToSpace", 1, DepthToSpace, "blocksize mode=DCR|CRD").WithStrings(),
      Device("SpaceToDepth", 1, SpaceToDepth, "blocksize mode=DCR|CRD").WithStrings(),
  };
}

}  // namespace onnxcl::frontend
