// Choosing among the product variants.

#include "ops/cl/gemm/gemm.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/default_blocks.h"
#include "ops/cl/gemm/few_rows.h"
#include "ops/cl/gemm/fold_taps.h"
#include "ops/cl/gemm/halo.h"
#include "ops/cl/gemm/left_image.h"
#include "ops/cl/gemm/native.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/gemm/tma.h"
#include "ops/cl/gemm/winograd.h"
#include "ops/cl/gemm/zero_points.h"
#include "ops/cl/images.h"
#include "ops/cl/operators.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

const GemmVariant* const kVariants[] = {
    &kNativeFloatGemm, &kNativeQuantizedGemm, &kIndirectFloatGemm, &kIndirectQuantizedGemm,
    &kDirectFloatGemm, &kDirectQuantizedGemm, &kArmFloatGemm,      &kArmQuantizedGemm,
    &kReshapedGemm,    &kMatvecGemm,          &kTiledFmaGemm,      &kTiledMmaGemm,
    &kTiledWgmmaGemm,  &kWinogradGemm,        &kFewRowsGemm,       &kHaloGemm,
    &kTmaGemm};

const GemmVariant* FindVariant(const std::string& name) {
  const auto* found =
      std::ranges::find_if(kVariants, [&](const auto* v) { return v->name == name; });
  return found == std::end(kVariants) ? nullptr : *found;
}

// The variant that the target's tables ask for, if it is not the native one.
std::optional<Choice> Specialized(const EmitContext& context, const Gemm& gemm) {
  if (PrefersFewRows(context, gemm)) {
    if (auto choice = kFewRowsGemm.complete(context, gemm, {})) return choice;
  }
  if (PrefersMatvec(context, gemm)) return kMatvecGemm.complete(context, gemm, {});
  if (PrefersWinograd(context, gemm)) {
    if (auto choice = kWinogradGemm.complete(context, gemm, {})) return choice;
  }
  if (context.policy().gemm.tiled == Use::kByDefault) {
    const std::optional<Estimate> tiled = BestTiledChoice(context, gemm);
    if (!tiled) return std::nullopt;
    const std::optional<Estimate> other =
        gemm.window ? BestHaloChoice(context, gemm) : BestTmaChoice(context, gemm);
    return other && other->time < tiled->time ? other->choice : tiled->choice;
  }
  if (PrefersArmMatrix(context, gemm)) {
    const GemmVariant& variant = IsQuantized(gemm) ? kArmQuantizedGemm : kArmFloatGemm;
    return variant.complete(context, gemm, {});
  }
  if (PrefersReshaped(context, gemm)) return kReshapedGemm.complete(context, gemm, {});
  return std::nullopt;
}

Choice Preferred(const EmitContext& context, const Gemm& gemm) {
  const std::optional<Choice> choice = Specialized(context, gemm);
  return choice ? *choice : NativeChoice(context, gemm);
}

std::string Key(const Gemm& gemm) {
  std::string details = absl::StrCat("constant=", gemm.b.is_constant ? 1 : 0);
  if (gemm.numerics.is_half()) details += ",half=1";
  if (gemm.window) {
    absl::StrAppend(&details, ",strides=", FormatExtents(gemm.window->strides),
                    ",dilations=", FormatExtents(gemm.window->dilations));
  } else {
    absl::StrAppend(&details, ",trans_a=", LeftIsTransposed(gemm) ? 1 : 0,
                    ",trans_b=", RightRunsAlongChannels(gemm) ? 1 : 0);
  }
  return ProblemKey(
      absl::StrCat("product,", Name(gemm.a.dtype), ",", Name(gemm.b.dtype),
                   gemm.numerics.is_tf32() ? ",tf32," : ",",
                   gemm.window ? FormatExtents(gemm.window->size) : "dense", ",",
                   KeySizes({gemm.batches(), gemm.rows(), gemm.columns(), gemm.channels()})),
      details);
}

// Kernels read floats as half or float, and both operands as the same.
void UnifyFloatTypes(const EmitContext& context, Gemm& gemm) {
  const DType dtype = gemm.a.dtype;
  if (!IsFloat(dtype) || (dtype == DType::kFloat16 && gemm.b.dtype == dtype)) return;
  for (Operand* operand : {&gemm.a, &gemm.b}) {
    if (operand->dtype == ComputeType(dtype)) continue;
    *operand = Pack(context, *operand, ComputeType(dtype), operand->shape, gemm.batch_rank);
  }
}

}  // namespace

std::vector<std::string> GemmVariantNames() {
  std::vector<std::string> names;
  for (const GemmVariant* variant : kVariants) names.emplace_back(variant->name);
  return names;
}

Gemm DenseGemm(const Operand& a, const Operand& b, Formula epilogue, const Operand& output) {
  const int rank = output.rank();
  const auto with_batch = [&](const Operand& operand) {
    Shape shape = output.shape;
    std::copy_n(operand.shape.end() - 2, 2, shape.end() - 2);
    Operand broadcast = planner::Broadcasted(operand, shape);
    // A matrix's own axes of extent 1 are as good as contiguous.
    for (int axis = rank - 2; axis < rank; ++axis) {
      if (Same(shape[axis], 1)) broadcast.strides[axis] = 1;
    }
    return broadcast;
  };
  Gemm gemm{
      .a = with_batch(a), .b = with_batch(b), .epilogue = std::move(epilogue), .output = output};
  // Trailing batch axes that share one b are more rows.
  int batch_rank = rank - 2;
  for (; batch_rank > 0 && Same(gemm.b.strides[batch_rank - 1], 0); --batch_rank) {
    gemm.b.shape.erase(gemm.b.shape.begin() + batch_rank - 1);
    gemm.b.strides.erase(gemm.b.strides.begin() + batch_rank - 1);
  }
  gemm.batch_rank = batch_rank;
  gemm.batch_axes = planner::AxisRange(0, batch_rank);
  gemm.row_axes = planner::AxisRange(batch_rank, rank - 1 - batch_rank);
  gemm.column_axes = {rank - 1};
  return gemm;
}

void EmitGemm(const EmitContext& context, Gemm gemm) {
  UnifyFloatTypes(context, gemm);
  FoldTapsIntoChannels(context, gemm, Formula::Of(gemm.a));
  // Offset tables mark the padding with a negative offset.
  if (gemm.window && std::ranges::any_of(gemm.a.strides, [](Dim stride) { return stride < 0; })) {
    gemm.a = Pack(context, gemm.a, gemm.a.dtype, gemm.a.shape);
  }
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    const GemmVariant* variant = FindVariant(given.variant);
    return variant != nullptr ? CompleteWithLeftImage(context, gemm, *variant, given)
                              : std::nullopt;
  };
  const auto candidates = [&] {
    std::vector<Choice> legal;
    for (const GemmVariant* variant : kVariants) {
      for (const Choice& partial : variant->candidates(context, gemm)) {
        const std::optional<Choice> choice = complete(partial);
        if (choice && std::ranges::count(legal, *choice) == 0) legal.push_back(*choice);
      }
    }
    if (context.policy().image_reads == Use::kNever) return legal;
    const std::optional<Choice> flipped =
        complete({kNativeFloatGemm.name, {{kLeftImage, PrefersImages(context) ? 0 : 1}}});
    if (flipped && flipped->parameters.contains(kLeftImage)) legal.insert(legal.begin(), *flipped);
    return legal;
  };
  const auto key = [&] { return Key(gemm); };
  const Choice choice = context.Choose(
      {key, WithLeftImage(context, gemm, Preferred(context, gemm)), candidates, complete});
  const GemmVariant& variant = *FindVariant(choice.variant);
  if (variant.sums_rows == nullptr || !variant.sums_rows(choice)) {
    SumRowsApart(context, gemm);
  }
  gemm.a.as_image = ReadsLeftImage(choice);
  if (gemm.matmul != nullptr && choice.variant != kFewRowsGemm.name) {
    EmitClaimed(context, *gemm.matmul);
  }
  variant.emit(context, gemm, choice);
}

}  // namespace onnxcl::ops
