// Products in registers: MatMul, and indirect and direct convolution.

#include <algorithm>

#include "ops/cl/product_defaults.h"

namespace onnxcl::ops {
namespace {

enum class Rows { kDense, kIndirect, kDirect };

// The values of the parameter "dot", as in integer_dot.cl.
enum Dot : int { kPlain, kKhronos, kArm, kQualcomm, kDp4a };
constexpr const char* kDotFeatures[] = {"", "dot_khr", "dot_arm", "dot_qcom", "dot_dp4a"};

constexpr const char* VariantName(Rows rows, bool integer) {
  if (rows == Rows::kDense) return integer ? "native_quantized" : "native_float";
  if (rows == Rows::kDirect) return integer ? "direct_conv_quantized" : "direct_conv_float";
  return integer ? "indirect_conv_quantized" : "indirect_conv_float";
}

bool Serves(Rows rows, bool integer, const MatrixProduct& product) {
  return integer == IsInteger(product.a.dtype) &&
         (rows == Rows::kDense
              ? !product.window
              : product.window && (rows == Rows::kIndirect || AllowsDirectRows(product)));
}

bool AllowsDot(const Context& context, const MatrixProduct& product, int dot) {
  if (dot == kPlain) return true;
  if (dot < 0 || dot > kDp4a || !IsQuantized(product)) return false;
  // Qualcomm's instructions saturate, so no sum may come near 2^31.
  if (dot == kQualcomm && product.channels() * product.taps() > 32768) return false;
  return SupportOf(context, kDotFeatures[dot]) != Support::kBroken;
}

// Those that take mixed signs come first.
int PreferredDot(const Context& context, const MatrixProduct& product) {
  if (!IsQuantized(product)) return kPlain;
  for (const int dot : {kDp4a, kKhronos, kArm, kQualcomm}) {
    if (TargetHas(context, kDotFeatures[dot]) && AllowsDot(context, product, dot)) return dot;
  }
  return kPlain;
}

bool PrefersPacked(const Context& context, const MatrixProduct& product) {
  if (product.b.is_constant || !AllowsRightInPlace(product)) return true;
  // A CPU transposes slowly in registers, and would do so again for every block of rows.
  return context.target.is_cpu() && RightRunsAlongChannels(product) &&
         SizeOr(product.rows(), 16) >= 16 && !Same(product.columns(), 1);
}

bool IsLegal(const Context& context, const MatrixProduct& product, const Choice& choice) {
  const Blocks blocks = Blocks::Of(choice);
  const int dot = choice.parameters.contains("dot") ? choice["dot"] : kPlain;
  return blocks.m0 >= 1 && blocks.m0 <= 8 &&
         (IsBlockSide(blocks.n0) || IsOneOf(blocks.n0, {24, 32})) && IsBlockSide(blocks.k0) &&
         context.GroupSize(choice["group"]) == choice["group"] &&
         (choice["packed"] != 0 || AllowsRightInPlace(product)) &&
         (dot == kPlain || blocks.k0 % 4 == 0) && AllowsDot(context, product, dot);
}

std::optional<Choice> CompleteNative(const Context& context, const MatrixProduct& product,
                                     const char* name, const Choice& given) {
  const auto [blocks, image] = DefaultsForNative(context, product);
  Choice defaults{name,
                  {{"m0", blocks.m0},
                   {"n0", blocks.n0},
                   {"k0", blocks.k0},
                   {"group", context.GroupSize(context.target.is_cpu() ? 1 : 64)},
                   {"packed", PrefersPacked(context, product) ? 1 : 0}}};
  const auto given_or = [&](const char* parameter, int otherwise) {
    return given.parameters.contains(parameter) ? given[parameter] : otherwise;
  };
  const bool k0_is_quads = given_or("k0", 4) % 4 == 0;
  if (IsInteger(product.a.dtype)) {
    defaults.parameters["dot"] = k0_is_quads ? PreferredDot(context, product) : kPlain;
  } else {
    defaults.parameters["image"] = image ? 1 : 0;
  }
  const char* needs_quads = IsInteger(product.a.dtype) ? "dot" : "image";
  if (given_or(needs_quads, defaults[needs_quads]) != 0) {
    defaults.parameters["k0"] = std::max(blocks.k0, 4);
  }
  std::optional<Choice> choice = Overridden(defaults, given);
  if (!choice || !IsLegal(context, product, *choice)) return std::nullopt;
  if (choice->parameters.contains("image") &&
      ((*choice)["packed"] == 0 || !AllowsImage(context, product, (*choice)["k0"]))) {
    choice->parameters["image"] = 0;
  }
  return choice;
}

std::vector<Choice> NativeCandidates(const Context& context, const MatrixProduct& product,
                                     const char* name) {
  std::vector<Choice> choices = {{name}};
  const auto vary = [&](const char* parameter, std::initializer_list<int> values) {
    for (const int value : values) choices.push_back({name, {{parameter, value}}});
  };
  if (context.target.is_cpu()) {
    for (const auto& [m0, n0] : {std::pair{6, 16}, {5, 16}, {4, 24}, {8, 8}, {3, 32}, {6, 32}}) {
      choices.push_back({name, {{"m0", m0}, {"n0", n0}}});
    }
  } else {
    for (const int m0 : {1, 2, 4, 6, 8}) {
      for (const int n0 : {4, 8}) choices.push_back({name, {{"m0", m0}, {"n0", n0}}});
    }
    vary("k0", {4, 8, 16});
    vary("group", {16, 32, 128, 256});
    vary("image", {0, 1});
  }
  vary("packed", {0, 1});
  vary("dot", {kPlain});
  for (const int dot : {kKhronos, kArm, kQualcomm, kDp4a}) {
    if (IsQuantized(product) && TargetHas(context, kDotFeatures[dot])) vary("dot", {dot});
  }
  return choices;
}

// How many blocks of rows meet one block of columns before the next. On a CPU, either all of b or
// a band of `a` should stay in the second-level cache.
Dim BandBlocks(const Context& context, const MatrixProduct& product, int m0) {
  constexpr int64_t kCachedBytes = 192 << 10;
  const int64_t run_bytes =
      std::max<int64_t>(ByteSize(product.a.dtype, product.channels().hint()), 1);
  if (!context.target.is_cpu() ||
      run_bytes * product.taps() * product.columns().hint() <= kCachedBytes) {
    return 1;
  }
  // Neighbouring rows share most of their taps.
  const int64_t row_bytes = run_bytes * (product.taps() > 9 ? 4 : product.taps() > 1 ? 2 : 1);
  const int64_t most = std::clamp<int64_t>(kCachedBytes / (row_bytes * m0), 12, 48);
  if (!product.rows().is_constant()) return most;
  const Dim blocks = std::max<int64_t>(CeilDiv(product.rows(), m0).hint(), 1);
  return CeilDiv(blocks, CeilDiv(blocks, most));
}

void DefineDot(const Context& context, Kernel& kernel, const MatrixProduct& product, int dot) {
  kernel.Define("DOT", dot);
  if (dot == kPlain) return;
  const bool b_signed = IsSignedInteger(product.b.dtype);
  DefineSigns(kernel, product,
              (dot == kArm && b_signed != IsSignedInteger(product.a.dtype)) ||
                  (dot == kQualcomm && b_signed));
  const bool in_hardware = SupportOf(context, kDotFeatures[dot]) == Support::kHardware &&
                           (dot != kDp4a || context.code.ptx);
  kernel.Define("IN_HARDWARE", in_hardware ? 1 : 0);
}

void EmitNative(const Context& context, const MatrixProduct& product, const Choice& choice,
                bool indirect) {
  const Blocks blocks = Blocks::Of(choice);
  const bool integer = IsInteger(product.a.dtype);
  const int dot = integer ? choice["dot"] : kPlain;
  RightLayout layout = dot == kPlain ? RightLayout::kPanels : RightLayout::kRuns;
  if (!integer && choice["image"] != 0) layout = RightLayout::kImage;
  if (choice["packed"] == 0) layout = RightLayout::kInPlace;

  Kernel kernel = RegisterKernel(context, "product_native", product, blocks, indirect);
  AddRight(context, kernel, product, blocks, layout);
  DefineDot(context, kernel, product, dot);
  kernel.Define("STEP_LOOP", blocks.k0 == 1 ? "_Pragma(\"unroll 4\")" : "NO_UNROLL");
  const Dim band_blocks = BandBlocks(context, product, blocks.m0);
  const Dim bands = CeilDiv(CeilDiv(product.rows(), blocks.m0), band_blocks);
  const Dim column_blocks = CeilDiv(product.columns(), blocks.n0);
  const Dim items = product.batches() * bands * column_blocks * band_blocks;
  kernel.Divisor("band_blocks", band_blocks);
  kernel.Divisor("column_blocks", column_blocks);
  kernel.Divisor("bands", bands);
  kernel.Int("items", items);
  kernel.Launch(choice, CeilDiv(items, choice["group"]), choice["group"]);
}

template <Rows rows, bool integer>
constexpr ProductVariant Variant() {
  constexpr const char* kName = VariantName(rows, integer);
  return {
      kName,
      [](const Context& context, const MatrixProduct& product, const Choice& given) {
        return Serves(rows, integer, product) ? CompleteNative(context, product, kName, given)
                                              : std::nullopt;
      },
      [](const Context& context, const MatrixProduct& product) {
        return Serves(rows, integer, product) ? NativeCandidates(context, product, kName)
                                              : std::vector<Choice>();
      },
      [](const Context& context, const MatrixProduct& product, const Choice& choice) {
        EmitNative(context, product, choice, rows == Rows::kIndirect);
      },
  };
}

}  // namespace

const ProductVariant kNativeFloatProduct = Variant<Rows::kDense, false>();
const ProductVariant kNativeQuantizedProduct = Variant<Rows::kDense, true>();
const ProductVariant kIndirectFloatProduct = Variant<Rows::kIndirect, false>();
const ProductVariant kIndirectQuantizedProduct = Variant<Rows::kIndirect, true>();
const ProductVariant kDirectFloatProduct = Variant<Rows::kDirect, false>();
const ProductVariant kDirectQuantizedProduct = Variant<Rows::kDirect, true>();

Choice NativeChoice(const Context& context, const MatrixProduct& product) {
  const Rows of_window = PrefersIndirect(product) ? Rows::kIndirect : Rows::kDirect;
  const char* name =
      VariantName(product.window ? of_window : Rows::kDense, IsInteger(product.a.dtype));
  return CompleteNative(context, product, name, {}).value();
}

}  // namespace onnxcl::ops
