#include <algorithm>
#include <bit>

#include "ops/cl/map.h"
#include "ops/cl/product_variant.h"

namespace onnxcl::ops {
namespace {

// [batch..., columns / n0, taps..., channels, n0]. The last panel repeats the last column.
Operand Panels(const Context& context, const MatrixProduct& product, int n0) {
  Operand b = product.b;
  const int batch_rank = product.batch_rank;
  for (int axis = 0; axis < batch_rank; ++axis) {
    if (Same(b.strides[axis], 0)) b.shape[axis] = 1;
  }
  Shape shape = b.shape;
  shape.back() = n0;
  shape.insert(shape.begin() + batch_rank, CeilDiv(product.columns(), n0));
  std::vector<ir::Expr> at = ir::Coordinates(b.rank() + 1);
  at.back() = at[batch_rank] * n0 + at.back();
  at.erase(at.begin() + batch_rank);
  Formula formula;
  formula.expr = formula.Fetch(b, std::move(at));
  const Operand panels = Materialize(context, formula, b.dtype, shape);
  std::copy_n(product.b.shape.begin(), batch_rank, shape.begin());
  return planner::Broadcasted(panels, shape);
}

std::optional<Choice> Complete(const Context& context, const MatrixProduct& product,
                               const Choice& given) {
  const bool cpu = context.target.is_cpu();
  const bool tabled =
      product.window && (product.window->size.size() == 2 || !AllowsDirectRows(product));
  int m0 = cpu ? 6 : 4;
  int n0 = cpu ? 16 : 4;
  if (Same(product.rows(), 1)) m0 = 1;
  while (product.columns().is_constant() && n0 > 4 && n0 / 2 >= product.columns().hint()) n0 /= 2;
  std::optional<Choice> choice = Overridden(
      {"native", {{"m0", m0}, {"n0", n0}, {"k0", 4}, {"indirect", tabled ? 1 : 0}}}, given);
  if (!choice) return std::nullopt;
  const Choice& c = *choice;
  const bool legal = c["m0"] >= 1 && c["m0"] <= 8 && c["n0"] >= 2 && c["n0"] <= 16 &&
                     std::has_single_bit<unsigned>(c["n0"]) && c["k0"] >= 1 && c["k0"] <= 16 &&
                     (c["indirect"] != 0 || AllowsDirectRows(product));
  return legal ? choice : std::nullopt;
}

std::vector<Choice> Candidates(const Context& /*context*/, const MatrixProduct& /*product*/) {
  std::vector<Choice> choices;
  for (const int m0 : {2, 4, 6, 8}) {
    for (const int n0 : {4, 8, 16}) choices.push_back({"native", {{"m0", m0}, {"n0", n0}}});
  }
  return choices;
}

void Emit(const Context& context, const MatrixProduct& product, const Choice& choice) {
  Operand a = product.a;
  if (!Same(a.strides.back(), 1) && !Same(product.channels(), 1)) {
    a = Pack(context, a, a.dtype, a.shape, product.batch_rank);
  }
  Kernel kernel =
      ProductKernel(context, "product_native", product, a, choice["indirect"] != 0, choice["n0"]);
  AddRightOperand(kernel, Panels(context, product, choice["n0"]), product.batch_rank);
  if (product.window) {
    const Formula value =
        product.padding ? Formula::Of(*product.padding) : Formula{ir::IntConstant(a.dtype, 0)};
    kernel.Input("padding", Materialize(context, value, a.dtype, {product.channels()}, "fill"));
  }
  kernel.Define("M0", choice["m0"]);
  kernel.Define("N0", choice["n0"]);
  kernel.Define("K0", choice["k0"]);
  kernel.Define("A_IS_HALF", a.dtype == DType::kFloat16 ? 1 : 0);
  const Dim row_blocks = CeilDiv(product.rows(), choice["m0"]);
  const Dim column_blocks = CeilDiv(product.columns(), choice["n0"]);
  kernel.Int("channels", product.channels());
  kernel.Divisor("row_blocks", row_blocks);
  kernel.Divisor("column_blocks", column_blocks);
  context.LaunchItems(kernel, choice, product.batches() * row_blocks * column_blocks);
}

}  // namespace

const ProductVariant kNativeProduct = {"native", Complete, Candidates, Emit};

}  // namespace onnxcl::ops
