#include <algorithm>
#include <limits>

#include "ops/reference/primitives.h"

namespace onnxcl::reference {
namespace {

constexpr int64_t kInPadding = -1;

Span<int64_t> Spatial(const Extents& extents) { return Span<int64_t>(extents).subspan(2); }

// For each place of the window, the row-major position in `image` that one of its taps covers.
std::vector<int64_t> TapPositions(const Call& call, const ir::Window& window, int64_t tap,
                                  Span<int64_t> places, Span<int64_t> image) {
  const Extents tap_strides = RowMajorStrides(window.size);
  std::vector<int64_t> positions = {0};
  for (size_t axis = 0; axis < places.size(); ++axis) {
    const int64_t first = tap / tap_strides[axis] % window.size[axis] * window.dilations[axis] -
                          window.pads_begin[axis].In(call.dims);
    std::vector<int64_t> longer;
    longer.reserve(positions.size() * places[axis]);
    for (const int64_t outer : positions) {
      for (int64_t place = 0; place < places[axis]; ++place) {
        const int64_t at = first + place * window.strides[axis];
        const bool is_inside = outer != kInPadding && at >= 0 && at < image[axis];
        longer.push_back(is_inside ? outer * image[axis] + at : kInPadding);
      }
    }
    positions = std::move(longer);
  }
  return positions;
}

// The sizes of one group of one image.
struct GroupSizes {
  int64_t in_channels;
  int64_t out_channels;
  int64_t in_plane;
  int64_t out_plane;
  int64_t taps;
};

// Adds what one tap contributes; `w` points at that tap of the group's first filter.
void AddWatchpoint(const GroupSizes& sizes, Span<int64_t> sources, const Number* x, const Number* w,
                   Number* y) {
  constexpr int64_t kTile = 64;
  std::vector<double> patch(sizes.in_channels * kTile);
  for (int64_t first = 0; first < sizes.out_plane; first += kTile) {
    const int64_t count = std::min(kTile, sizes.out_plane - first);
    for (int64_t c = 0; c < sizes.in_channels; ++c) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t source = sources[first + i];
        patch[c * kTile + i] = source < 0 ? 0 : x[c * sizes.in_plane + source].real;
      }
    }
    for (int64_t m = 0; m < sizes.out_channels; ++m) {
      double sums[kTile] = {};
      for (int64_t c = 0; c < sizes.in_channels; ++c) {
        const double weight = w[(m * sizes.in_channels + c) * sizes.taps].real;
        for (int64_t i = 0; i < kTile; ++i) sums[i] += weight * patch[c * kTile + i];
      }
      for (int64_t i = 0; i < count; ++i) y[m * sizes.out_plane + first + i].real += sums[i];
    }
  }
}

void AddTransposedTap(const GroupSizes& sizes, Span<int64_t> targets, const Number* x,
                      const Number* w, Number* y) {
  for (int64_t m = 0; m < sizes.out_channels; ++m) {
    for (int64_t c = 0; c < sizes.in_channels; ++c) {
      const double weight = w[(c * sizes.out_channels + m) * sizes.taps].real;
      for (int64_t i = 0; i < sizes.in_plane; ++i) {
        if (targets[i] < 0) continue;
        y[m * sizes.out_plane + targets[i]].real += weight * x[c * sizes.in_plane + i].real;
      }
    }
  }
}

Numbers Convolve(const Call& call, const ir::ConvOp& op, const Numbers& x, const Numbers& w) {
  const Extents& in = call.inputs[0].extents();
  const Extents& out = call.extents;
  const GroupSizes sizes = {in[1] / op.groups, out[1] / op.groups, ElementCount(Spatial(in)),
                            ElementCount(Spatial(out)), ElementCount(op.window.size)};
  const int64_t group_weights = sizes.in_channels * sizes.out_channels * sizes.taps;
  const auto add_tap = op.transposed ? AddTransposedTap : AddWatchpoint;
  Numbers y(ElementCount(out), Real(0));
  for (int64_t tap = 0; tap < sizes.taps; ++tap) {
    const auto positions = op.transposed
                               ? TapPositions(call, op.window, tap, Spatial(in), Spatial(out))
                               : TapPositions(call, op.window, tap, Spatial(out), Spatial(in));
    for (int64_t group = 0; group < in[0] * op.groups; ++group) {
      add_tap(sizes, positions, &x[group * sizes.in_channels * sizes.in_plane],
              &w[group % op.groups * group_weights + tap],
              &y[group * sizes.out_channels * sizes.out_plane]);
    }
  }
  return y;
}

// What a window covers at one place.
struct Coverage {
  // Row-major positions in the image.
  std::vector<int64_t> inside;
  int64_t taps_with_pads = 1;
};

// Taps in the padding are only counted, as a window may be far larger than the image.
Coverage Cover(const Call& call, const ir::Window& window, int64_t place) {
  const Span<int64_t> places = Spatial(call.extents);
  const Span<int64_t> image = Spatial(call.inputs[0].extents());
  Extents counts(places.size());
  Extents strides = RowMajorStrides(image);
  int64_t start = 0;
  Coverage coverage;
  for (size_t axis = places.size(); axis-- > 0; place /= places[axis]) {
    const int64_t dilation = window.dilations[axis];
    const int64_t first =
        place % places[axis] * window.strides[axis] - window.pads_begin[axis].In(call.dims);
    const auto taps_before = [&](int64_t end) {
      return std::clamp<int64_t>((end - first + dilation - 1) / dilation, 0, window.size[axis]);
    };
    const int64_t padded_end = image[axis] + window.pads_end[axis].In(call.dims);
    coverage.taps_with_pads *= taps_before(padded_end);
    counts[axis] = taps_before(std::min(image[axis], padded_end)) - taps_before(0);
    counts[axis] = std::max<int64_t>(counts[axis], 0);
    if (counts[axis] > 0) start += (first + taps_before(0) * dilation) * strides[axis];
    if (counts[axis] > 1) strides[axis] *= dilation;
  }
  coverage.inside = Positions(counts, strides, start);
  return coverage;
}

Number Lowest(DType dtype) {
  return IsFloat(dtype) ? Real(-std::numeric_limits<double>::infinity())
                        : Integer(LowestInteger(dtype));
}

}  // namespace

Numbers Compute(const Call& call, const ir::ConvOp& op) {
  const Span<Tensor> in = call.inputs;
  if (!op.integer) return Convolve(call, op, LoadAll(in[0]), LoadAll(in[1]));
  Extents per_filter(in[1].rank(), 1);
  per_filter[0] = in[3].size();
  Numbers sums = Convolve(call, op, Centered(in[0], in[2]).numbers,
                          Centered(in[1], in[3].Reshaped(per_filter)).numbers);
  RealsToIntegers(sums);
  return sums;
}

Numbers Compute(const Call& call, const ir::PoolOp& op) {
  using Kind = ir::PoolOp::Kind;
  const Tensor& input = call.inputs[0];
  const DType dtype = ComputeType(input.dtype());
  const Numbers x = LoadAll(input);
  const int64_t planes = call.extents[0] * call.extents[1];
  const int64_t in_plane = input.size() / planes;
  const int64_t out_plane = ElementCount(Spatial(call.extents));
  const auto combine = op.kind == Kind::kMax ? ir::Combine::kMax : ir::Combine::kSum;
  Numbers y(planes * out_plane,
            op.kind == Kind::kMax ? Lowest(dtype) : Convert(Integer(0), DType::kInt64, dtype));
  std::vector<int64_t> counts(out_plane);
  for (int64_t i = 0; i < out_plane; ++i) {
    const auto [sources, taps_with_pads] = Cover(call, op.window, i);
    counts[i] = op.kind == Kind::kAverageWithPads ? taps_with_pads : std::ssize(sources);
    for (int64_t plane = 0; plane < planes; ++plane) {
      Number& total = y[plane * out_plane + i];
      for (const int64_t source : sources) {
        total = Combine(combine, total, x[plane * in_plane + source], dtype);
      }
    }
  }
  if (op.kind == Kind::kMax || op.kind == Kind::kSum) return y;
  for (size_t i = 0; i < y.size(); ++i) {
    const Number count = Convert(Integer(counts[i % out_plane]), DType::kInt64, dtype);
    Apply(ir::ExprOp::kDiv, dtype, &y[i], &count, {&y[i], 1});
  }
  return y;
}

}  // namespace onnxcl::reference
