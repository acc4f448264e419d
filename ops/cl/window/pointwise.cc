// A 1x1 convolution whose input is computed into local memory: see window/pointwise.cl.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/cl/candidates.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/dot.h"
#include "ops/cl/gemm/zero_points.h"
#include "ops/cl/images.h"
#include "ops/cl/rows/rows.h"
#include "ops/cl/window/fused.h"
#include "ops/cl/window/window.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

using enum DType;
using ir::Expr;

constexpr int kColumns = 4;
constexpr int kStepBytes = 16;
// The tile's steps for each work-item: four rows of sums must fit too.
constexpr int kTileShare = 5;
// With more, the product's own work outweighs the traffic saved, and it has better kernels.
constexpr int64_t kMostColumnsByDefault = 192;

int Above(int64_t dividend, int64_t divisor) {
  return static_cast<int>((dividend + divisor - 1) / divisor);
}

// A formula as a window of one tap.
WindowProblem OneTap(const Site& site) {
  const size_t axes = site.output.rank() - 2;
  const DType dtype = ComputeType(site.node.dtype);
  Formula source{ir::Cast(site.node.As<ir::MapOp>()->expr, dtype)};
  for (const Operand& input : site.inputs) {
    source.inputs.push_back(
        planner::WithUnitAxis(planner::Broadcasted(input, site.output.shape), site.output.rank()));
  }
  const std::vector<int64_t> ones(axes, 1);
  return {.window = {ones, ones, ones, Shape(axes, 0), Shape(axes, 0)},
          .source = source,
          .input = site.output.shape,
          .epilogue = {ir::Result(dtype)},
          .output = site.output};
}

class PointwiseTile {
 public:
  PointwiseTile(const EmitContext& context, const Site& site)
      : context_(context),
        site_(site),
        first_(site.claimed.back()),
        depthwise_(first_.node.As<ir::ConvOp>()),
        variant_(depthwise_ != nullptr ? kDepthwisePointwise : kScaledPointwise),
        product_{.a = planner::Transposed(first_.output, planner::ChannelsLast(site.output.rank())),
                 .b = PointwiseWeights(site)},
        dtype_(first_.output.dtype),
        rows_(site.output.shape[0] * Product(Span<Dim>(site.output.shape).subspan(2))),
        channels_(product_.b.shape[0].hint()),
        columns_(product_.b.shape[1].hint()),
        column_blocks_(Above(columns_, kColumns)),
        steps_(Above(ByteSize(dtype_, channels_), kStepBytes)) {}

  bool TryEmit() const {
    const bool has_types = IsByte(dtype_) || dtype_ == kFloat32 || dtype_ == kFloat16;
    if (!has_types || Bits(product_.b.dtype) != Bits(dtype_) || channels_ % 4 != 0 ||
        (IsFloat(dtype_) && product_.b.dtype != dtype_)) {
      return false;
    }
    const TargetPolicy& policy = context_.policy();
    const Use use = depthwise_ != nullptr ? policy.fused_windows : policy.fused_excitation;
    if (use == Use::kNever && context_.options.model.forced_variants.empty()) return false;
    const auto complete = [&](const Choice& given) { return Complete(given); };
    const std::optional<Choice> usual = Complete({variant_});
    const std::optional<Choice> choice =
        ChooseFusion(context_, use,
                     {[&] { return Key(); }, usual && Pays(*usual) ? *usual : Choice(),
                      [&] { return Completed(variant_, Changes(usual), complete); }, complete});
    if (choice) Emit(*choice);
    return choice.has_value();
  }

 private:
  int64_t Groups(int pixels) const { return Above(SizeOrLarge(rows_), pixels); }
  int64_t BusyGroups() const { return 2 * int64_t{context_.target.limits.compute_units}; }

  bool Pays(const Choice& choice) const {
    return columns_ <= kMostColumnsByDefault &&
           2 * Groups(choice["m0"] * choice["row_blocks"]) >= BusyGroups();
  }

  std::string Key() const {
    const std::string window = depthwise_ != nullptr ? FormatExtents(depthwise_->window.size) : "1";
    std::string details = absl::StrCat("half=", site_.node.numerics.is_half() ? 1 : 0);
    if (depthwise_ != nullptr) {
      absl::StrAppend(&details, ",strides=", FormatExtents(depthwise_->window.strides),
                      ",dilations=", FormatExtents(depthwise_->window.dilations));
    }
    return ProblemKey(absl::StrCat(variant_, ",", Name(dtype_), ",", window, ",",
                                   KeySizes({rows_, columns_, channels_})),
                      details);
  }

  bool AllowsPairs(int m0) const {
    return m0 % 2 == 0 && first_.output.shape.back().IsMultipleOf(2);
  }

  // Each default follows from the parameters before it.
  std::optional<Choice> Complete(const Choice& given) const {
    if (given.variant != variant_) return std::nullopt;
    Choice choice{variant_};
    bool is_legal = true;
    const auto take = [&](const char* name, int otherwise, int least, int most) {
      const int value = given.parameters.contains(name) ? given[name] : otherwise;
      is_legal &= value >= least && value <= most;
      return choice.parameters[name] = std::max(std::min(value, most), least);
    };
    const int group = take("group", context_.GroupSize(column_blocks_ > 128 ? 256 : 128),
                           std::max(column_blocks_, 4), 1024);
    // Four rows of bytes spill on Mali where a compiler unpacks them.
    const int m0 = take("m0", IsByte(dtype_) ? 2 : 4, 1, 4);
    const int most_blocks = std::min(group / column_blocks_, group / 4);
    // Fewer pixels to a group until every compute unit has work; slices then fill the group.
    int blocks = most_blocks;
    while (blocks > 1 && Groups(m0 * blocks) < BusyGroups()) blocks /= 2;
    blocks = take("row_blocks", blocks, 1, most_blocks);
    const int most_slices = group / (column_blocks_ * blocks);
    take("slices", std::min(most_slices, steps_), 1, most_slices);
    // Pairs share the loads of a small window, and a large one has no registers for them.
    const bool is_small = depthwise_ != nullptr && ElementCount(depthwise_->window.size) <= 9;
    take("pixels", AllowsPairs(m0) && is_small ? 2 : 1, 1, AllowsPairs(m0) ? 2 : 1);
    const int width = take("width", 4, 4, dtype_ != kFloat32 && channels_ % 8 == 0 ? 8 : 4);
    take("unroll", 0, 0, 1);
    take("image", PrefersImages(context_) && AllowsImages() ? 1 : 0, 0,
         (PrefersImages(context_) || given.parameters.contains("image")) && AllowsImages() ? 1 : 0);
    if (IsByte(dtype_)) {
      const int dot = take("dot", PreferredDot(context_, product_), kPlain, kDp4a);
      is_legal &= AllowsDot(context_, product_, dot);
    }
    is_legal &= context_.GroupSize(group) == group && width % 4 == 0 &&
                group * kTileShare * kStepBytes <= context_.target.limits.local_memory_bytes;
    return is_legal ? Overridden(choice, given) : std::nullopt;
  }

  bool AllowsImages() const { return AllowsTexels(context_, first_.inputs[0], 1, site_.output); }

  std::vector<Parameters> Changes(const std::optional<Choice>& usual) const {
    std::vector<Parameters> changes = {{}, {{"group", 256}}, {{"group", 64}}};
    if (!usual) return changes;
    const int blocks = (*usual)["row_blocks"];
    changes.insert(changes.end(), {{{"width", 8}},
                                   {{"row_blocks", blocks / 2}},
                                   {{"row_blocks", blocks * 2}},
                                   {{"pixels", 3 - (*usual)["pixels"]}},
                                   {{"unroll", 1}},
                                   {{"m0", 6 - (*usual)["m0"]}},
                                   {{"m0", 2}, {"group", 256}},
                                   {{"m0", 1}, {"group", 256}}});
    if (context_.policy().image_reads != Use::kNever) {
      changes.push_back({{"image", 1 - (*usual)["image"]}});
    }
    return changes;
  }

  // As words in the order that load_words reads them, grown with zeros.
  Operand PackedWeights() const {
    const int in_word = 32 / Bits(dtype_);
    const Shape padded = {int64_t{steps_} * 4 * in_word, column_blocks_ * kColumns};
    Operand w = product_.b;
    if (!SameShape(padded, w.shape)) w = Pack(context_, w, w.dtype, padded);
    // [words, channels of a word, column blocks, columns of a block]
    w = planner::SplitAxis(planner::SplitAxis(w, 1, column_blocks_), 0, steps_ * 4);
    w = planner::Transposed(w, IsByte(dtype_) ? Axes{0, 2, 3, 1} : Axes{0, 2, 1, 3});
    Operand words = Pack(context_, w, w.dtype, w.shape);
    words.dtype = kUInt32;
    words.shape = {Product(w.shape) / in_word};
    words.strides = {1};
    return words;
  }

  // The kernel gives sum a (b - b_zero), so the epilogue takes off a_zero * sum (b - b_zero).
  Formula AddZeroPoints(Kernel& kernel, int dot) const {
    const Formula b_zero = ZeroPoint(site_.node.inputs[3], site_.inputs[3]);
    if (!b_zero.expr.empty()) {
      kernel.Define("HAS_WEIGHT_ZERO", 1);
      kernel.Load("load_weight_zero", b_zero,
                  {{columns_}, {{0}}, kColumns, columns_ % kColumns == 0});
    }
    Formula epilogue = Formula::Epilogue(site_);
    const Formula a_zero = ZeroPoint(site_.node.inputs[2], site_.inputs[2]);
    const bool flips =
        FlipsRight(dot, product_.b.dtype, dtype_, context_.policy().gemm.dots_mix_signs);
    if (a_zero.expr.empty() && !flips) return epilogue;

    RowSource centered{Formula::Of(product_.b), product_.b.shape, {0}};
    Formula& b = centered.formula;
    b.expr = ir::Cast(b.expr, kInt32);
    if (!b_zero.expr.empty()) b.expr = b.expr - b.Include(b_zero);
    const bool is_constant = std::ranges::all_of(b.inputs, &Operand::is_constant);
    const Operand sums = context_.plan.Temporary(kInt32, {1, columns_}, is_constant);
    EmitReduction(context_, centered, ir::Combine::kSum, {ir::Result(kInt32)}, sums);
    Shape spread(site_.output.rank(), 1);
    spread[1] = columns_;
    // Flipping the tile's sign moves it, and so its zero point, by 128.
    Expr zero = ir::IntConstant(kInt32, !flips ? 0 : dtype_ == kInt8 ? 128 : -128);
    if (!a_zero.expr.empty()) zero = zero + epilogue.Include(a_zero);
    const Expr column_sum = epilogue.Read(planner::Reshaped(sums, spread).value());
    epilogue.ReplaceResult(ir::Result(kInt32) - zero * column_sum);
    return epilogue;
  }

  void AddFirstNode(Kernel& kernel, const Choice& choice) const {
    EmitContext own = context_;
    own.node = &first_.node;
    WindowProblem window = depthwise_ != nullptr ? DepthwiseProblem(own, first_) : OneTap(first_);
    if (choice["image"] != 0) ReadThroughImages(context_, window, site_.output);
    const Access access = AddWindow(kernel, window, choice["pixels"], choice["width"]);
    kernel.Define("UNROLLS_ROWS", choice["unroll"]);
    window.epilogue.expr = ir::Cast(window.epilogue.expr, ComputeType(dtype_));
    kernel.Load("finish", window.epilogue, access);
    const int64_t taps = depthwise_ != nullptr ? ElementCount(depthwise_->window.size) : 0;
    kernel.set_flops(rows_ * channels_ * 2 * (taps + columns_));
  }

  void AddTile(Kernel& kernel, const Choice& choice) const {
    const int tile_steps = choice["group"] * kTileShare;
    // An odd pitch spreads the rows over the banks of local memory.
    const int most = tile_steps / (choice["m0"] * choice["row_blocks"]) - 1;
    const int chunk = Above(steps_, Above(steps_, most));
    kernel.Define("TILE_STEPS", tile_steps);
    kernel.Define("STORED", StorageType(IsByte(dtype_) ? kUInt8 : dtype_));
    kernel.Define("STORED_V", StorageType(IsByte(dtype_) ? kUInt8 : dtype_, choice["width"]));
    kernel.Int("steps", steps_);
    kernel.Int("chunk", chunk);
    kernel.Divisor("chunk_vectors", chunk * kStepBytes / ByteSize(dtype_, choice["width"]));
  }

  void Emit(const Choice& choice) const {
    const ir::Numerics numerics = context_.Numerics();
    const DType total = IsByte(dtype_) ? kInt32 : kFloat32;
    Kernel kernel = context_.NewKernel("window/pointwise");
    AddFirstNode(kernel, choice);
    AddTile(kernel, choice);
    kernel.NoteType(dtype_);
    kernel.Define("FACTORS", IsByte(dtype_)       ? "BYTES"
                             : dtype_ == kFloat32 ? "FLOATS"
                             : numerics.is_half() ? "HALVES"
                                                  : "WIDENED_HALVES");
    kernel.DefineType("TOTAL", total, kColumns);
    kernel.DefineType("TERMS", total, kColumns, numerics);
    kernel.Define("M0", choice["m0"]);
    kernel.Define("SLICED", choice["slices"] > 1 ? 1 : 0);
    kernel.Define("HAS_WEIGHT_ZERO", 0);
    kernel.Int("rows", rows_);
    kernel.Int("columns", columns_);
    kernel.Int("slices", choice["slices"]);
    kernel.Divisor("column_blocks", column_blocks_);
    kernel.Divisor("row_blocks", choice["row_blocks"]);
    Operand words = PackedWeights();
    if (choice["image"] != 0) words = AsImage(context_, words, 0, site_.output);
    kernel.Load("load_words", Formula::Of(words), {words.shape, {{0}}, 4});

    Formula epilogue = Formula::Epilogue(site_);
    if (IsByte(dtype_)) {
      // The weights are the instruction's left side, since the tile's sign is free to choose.
      DefineDot(context_, kernel, product_.b.dtype, dtype_, choice["dot"],
                context_.policy().gemm.dots_mix_signs);
      epilogue = AddZeroPoints(kernel, choice["dot"]);
    }
    Axes row_axes = planner::ChannelsLast(site_.output.rank());
    row_axes.pop_back();
    kernel.Store("store", epilogue, site_.output,
                 {site_.output.shape, {row_axes, {1}}, kColumns, columns_ % kColumns == 0});
    kernel.Launch(choice, CeilDiv(rows_, choice["m0"] * choice["row_blocks"]), choice["group"]);
  }

  const EmitContext& context_;
  const Site& site_;
  const Site& first_;
  // Null if the first node is a Map.
  const ir::ConvOp* depthwise_;
  const char* variant_;
  // Only its operands.
  Gemm product_;
  DType dtype_;
  Dim rows_;
  int64_t channels_;
  int64_t columns_;
  int column_blocks_;
  int steps_;
};

}  // namespace

bool TryEmitPointwiseTile(const EmitContext& context, const Site& site) {
  return PointwiseTile(context, site).TryEmit();
}

}  // namespace onnxcl::ops
