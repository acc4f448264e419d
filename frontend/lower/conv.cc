#include <algorithm>

#include "frontend/lower/activation.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

Value Convolve(LoweringContext& c, Value x, Value w) {
  return AddChannelBias(c.builder, c.builder.Conv(x, w, ReadConv(c.node, x, w)),
                        c.optional_input(2));
}

void Conv(LoweringContext& c) { c.Output(Convolve(c, c.input(0), c.input(1))); }

// The fourth input is added before the activation.
void FusedConv(LoweringContext& c) {
  Value y = Convolve(c, c.input(0), c.input(1));
  if (c.has_input(3)) y = c.builder.Map(y->dtype, y->shape, Read(y) + Read(c.input(3)));
  c.Output(WithFusedActivation(c, y));
}

// The weights have their input channels last too.
void NhwcConv(LoweringContext& c) {
  Value w = ChannelsFirst(c.builder, c.input(1));
  c.Output(WithChannelsFirst(c.builder, c.input(0), [&](Value x) { return Convolve(c, x, w); }));
}

// Empty if the pads decide them.
Shape RequestedExtents(const SourceNode& node, Value x, const ir::Window& window) {
  const int rank = x->rank() - 2;
  Shape extents = ToShape(node.Ints("output_shape"));
  if (extents.size() == x->rank()) return SubShape(extents, 2, x->rank());
  ONNXCL_REQUIRE(extents.empty() || extents.size() == rank, "output_shape must have ", rank,
                 " entries");
  if (extents.empty() && node.String("auto_pad", "").starts_with("SAME")) {
    for (int i = 0; i < rank; ++i) extents.push_back(x->shape[i + 2] * window.strides[i]);
  }
  return extents;
}

void ConvTranspose(LoweringContext& c) {
  Value x = c.input(0);
  ir::ConvOp op = ReadConv(c.node, x, c.input(1));
  op.transposed = true;
  ir::Window& window = op.window;
  const size_t rank = window.size.size();
  const std::vector<int64_t> extra = c.node.Ints("output_padding", Extents(rank));
  ONNXCL_REQUIRE(extra.size() == rank, "output_padding must have ", rank, " entries");
  const Shape requested = RequestedExtents(c.node, x, window);
  const bool crops_end_more = c.node.String("auto_pad", "") == "SAME_UPPER";
  for (size_t i = 0; i < rank; ++i) {
    if (!requested.empty()) {
      const Dim whole = (x->shape[i + 2] - 1) * window.strides[i] +
                        Dim(window.size[i] - 1) * window.dilations[i] + 1 + extra[i];
      const Dim total = whole - requested[i];
      const Dim cropped = std::max<Dim>(total, 0);
      window.pads_begin[i] = crops_end_more ? cropped / 2 : CeilDiv(cropped, 2);
      window.pads_end[i] = total - window.pads_begin[i];
    }
    window.pads_end[i] = window.pads_end[i] - extra[i];
  }
  Value y = c.builder.Conv(x, c.input(1), std::move(op));
  c.Output(AddChannelBias(c.builder, y, c.optional_input(2)));
}

}  // namespace

OpRows ConvOps() {
  return {
      Device("Conv", 1, Conv, "auto_pad dilations group kernel_shape pads strides").Inputs(3),
      Device("ConvTranspose", 1, ConvTranspose,
             "auto_pad dilations group kernel_shape output_padding output_shape pads strides")
          .Inputs(3),
      Device("FusedConv", 1, FusedConv,
             "activation activation_params auto_pad dilations group kernel_shape pads strides")
          .Inputs(4)
          .CheckedBy(CheckFusedActivation)
          .In(kMicrosoftDomain),
      Device("NhwcConv", 1, NhwcConv, "auto_pad dilations group kernel_shape pads strides")
          .Inputs(3)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
