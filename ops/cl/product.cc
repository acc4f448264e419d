// Choosing among the product variants.

#include "ops/cl/product.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/cl/block_quantized.h"
#include "ops/cl/features.h"
#include "ops/cl/map.h"
#include "ops/cl/product_defaults.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

const ProductVariant* const kVariants[] = {&kNativeFloatProduct,   &kNativeQuantizedProduct,
                                           &kIndirectFloatProduct, &kIndirectQuantizedProduct,
                                           &kDirectFloatProduct,   &kDirectQuantizedProduct,
                                           &kArmFloatProduct,      &kArmQuantizedProduct,
                                           &kReshapedProduct,      &kMatvecProduct,
                                           &kTiledFmaProduct,      &kTiledMmaProduct,
                                           &kTiledWgmmaProduct,    &kWinogradProduct};

const ProductVariant* FindVariant(const std::string& name) {
  const auto* found =
      std::ranges::find_if(kVariants, [&](const auto* v) { return v->name == name; });
  return found == std::end(kVariants) ? nullptr : *found;
}

// The variant that the target's tables ask for, if it is not the native one.
std::optional<Choice> Specialized(const Context& context, const MatrixProduct& product) {
  if (PrefersMatvec(context, product)) return kMatvecProduct.complete(context, product, {});
  if (PrefersWinograd(context, product)) {
    if (auto choice = kWinogradProduct.complete(context, product, {})) return choice;
  }
  const Family family = context.target.family;
  if (family == Family::kNvidia || family == Family::kDesktopGpu) {
    return BestTiledChoice(context, product);
  }
  if (PrefersArmMatrix(context, product)) {
    const ProductVariant& variant = IsQuantized(product) ? kArmQuantizedProduct : kArmFloatProduct;
    return variant.complete(context, product, {});
  }
  if (PrefersReshaped(context, product)) return kReshapedProduct.complete(context, product, {});
  return std::nullopt;
}

Choice Preferred(const Context& context, const MatrixProduct& product) {
  const std::optional<Choice> choice = Specialized(context, product);
  return choice ? *choice : NativeChoice(context, product);
}

std::string Key(const MatrixProduct& product) {
  return absl::StrCat(
      "product,", Name(product.a.dtype), ",", Name(product.b.dtype),
      product.allow_tf32 ? ",tf32," : ",",
      product.window ? FormatExtents(product.window->size) : "dense", ",",
      FormatShape({product.batches(), product.rows(), product.columns(), product.channels()}));
}

// Kernels read floats as half or float, and both operands as the same.
void UnifyFloatTypes(const Context& context, MatrixProduct& product) {
  const DType dtype = product.a.dtype;
  if (!IsFloat(dtype) || (dtype == DType::kFloat16 && product.b.dtype == dtype)) return;
  for (Operand* operand : {&product.a, &product.b}) {
    if (operand->dtype == ComputeType(dtype)) continue;
    *operand = Pack(context, *operand, ComputeType(dtype), operand->shape, product.batch_rank);
  }
}

}  // namespace

std::vector<std::string> VariantNames() {
  std::vector<std::string> names = {"attention_mma", "attention_fma", "attention_steps",
                                    kBlockPackedVariant, kBlockExpandedVariant};
  for (const ProductVariant* variant : kVariants) names.emplace_back(variant->name);
  return names;
}

MatrixProduct DenseProduct(const Operand& a, const Operand& b, Formula epilogue,
                           const Operand& output) {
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
  MatrixProduct product{
      .a = with_batch(a), .b = with_batch(b), .epilogue = std::move(epilogue), .output = output};
  // Trailing batch axes that share one b are more rows.
  int batch_rank = rank - 2;
  for (; batch_rank > 0 && Same(product.b.strides[batch_rank - 1], 0); --batch_rank) {
    product.b.shape.erase(product.b.shape.begin() + batch_rank - 1);
    product.b.strides.erase(product.b.strides.begin() + batch_rank - 1);
  }
  product.batch_rank = batch_rank;
  product.batch_axes = planner::AxisRange(0, batch_rank);
  product.row_axes = planner::AxisRange(batch_rank, rank - 1 - batch_rank);
  product.column_axes = {rank - 1};
  return product;
}

void EmitProduct(const Context& context, MatrixProduct product) {
  UnifyFloatTypes(context, product);
  FoldTapsIntoChannels(context, product);
  // Offset tables mark the padding with a negative offset.
  if (product.window &&
      std::ranges::any_of(product.a.strides, [](Dim stride) { return stride < 0; })) {
    product.a = Pack(context, product.a, product.a.dtype, product.a.shape);
  }
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    const ProductVariant* variant = FindVariant(given.variant);
    return variant != nullptr ? variant->complete(context, product, given) : std::nullopt;
  };
  const auto candidates = [&] {
    std::vector<Choice> legal;
    for (const ProductVariant* variant : kVariants) {
      for (const Choice& partial : variant->candidates(context, product)) {
        const std::optional<Choice> choice = complete(partial);
        if (choice && std::ranges::count(legal, *choice) == 0) legal.push_back(*choice);
      }
    }
    return legal;
  };
  const Choice choice =
      context.Choose({Key(product), Preferred(context, product), candidates, complete});
  FindVariant(choice.variant)->emit(context, product, choice);
}

}  // namespace onnxcl::ops
