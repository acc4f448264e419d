// Products on the matrix unit of Mali GPUs.

#include "ops/cl/gemm/default_blocks.h"

namespace onnxcl::ops {
namespace {

constexpr char kFeature[] = "arm_matrix_multiply";
constexpr int kTeamSize = 16;
constexpr int kGroupSize = 4 * kTeamSize;

constexpr const char* VariantName(bool quantized) {
  return quantized ? "arm_mmul_quantized" : "arm_mmul_float";
}

template <bool quantized>
std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  if (quantized ? !IsQuantized(gemm) : !IsSingleOrHalf(gemm)) return std::nullopt;
  const auto [table, image] = DefaultsForArmMatrix(context, gemm);
  const bool packed = gemm.b.is_constant || !AllowsRightInPlace(gemm);
  std::optional<Choice> choice = Overridden({VariantName(quantized),
                                             {{"m0", table.m0},
                                              {"n0", table.n0},
                                              {"k0", table.k0},
                                              {"group", context.GroupSize(kGroupSize)},
                                              {"packed", packed ? 1 : 0},
                                              {"image", image ? 1 : 0},
                                              {"indirect", PrefersIndirect(gemm) ? 1 : 0}}},
                                            given);
  if (!choice) return std::nullopt;
  const Choice& c = *choice;
  const Support support = SupportOf(context, kFeature);
  const int64_t shared_bytes = int64_t{4} * (int64_t{1} + c["m0"] + c["n0"]) * c["group"];
  const bool legal =
      c["m0"] >= 1 && c["m0"] <= 8 && IsBlockSide(c["n0"]) && c["k0"] == table.k0 &&
      c["group"] >= kTeamSize && context.GroupSize(c["group"]) == c["group"] &&
      (c["packed"] != 0 || AllowsRightInPlace(gemm)) &&
      (c["indirect"] != 0 || AllowsDirectRows(gemm)) && support != Support::kBroken &&
      (support == Support::kHardware || shared_bytes <= context.target.limits.local_memory_bytes);
  if (c["packed"] == 0 || !AllowsImage(context, gemm, c["n0"])) choice->parameters["image"] = 0;
  if (!gemm.window) choice->parameters.erase("indirect");
  return legal ? choice : std::nullopt;
}

template <bool quantized>
std::vector<Choice> Candidates(const EmitContext& context, const Gemm& /*gemm*/) {
  if (!TargetHas(context, kFeature)) return {};
  std::vector<Choice> choices = {{VariantName(quantized), {{"image", 0}}},
                                 {VariantName(quantized), {{"image", 1}}}};
  for (const int m0 : {1, 2, 4}) {
    for (const int n0 : {4, 8, 16}) {
      choices.push_back({VariantName(quantized), {{"m0", m0}, {"n0", n0}}});
    }
  }
  return choices;
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const Blocks blocks = BlocksOf(choice);
  const bool quantized = IsQuantized(gemm);
  Kernel kernel = RegisterKernel(context, "gemm/arm_mmul", gemm, blocks,
                                 gemm.window && choice["indirect"] != 0);
  const RightLayout packed = quantized ? RightLayout::kQuads : RightLayout::kPanels;
  AddRight(context, kernel, gemm, blocks, choice["packed"] != 0 ? packed : RightLayout::kInPlace,
           choice["image"] != 0);
  // The instruction has no form for mixed signs.
  DefineSigns(kernel, gemm, gemm.a.dtype != gemm.b.dtype);
  kernel.Define("INSTRUCTION_SUM", gemm.a.dtype == DType::kUInt8 ? "uint" : "SUM");
  kernel.Define("IN_HARDWARE", SupportOf(context, kFeature) == Support::kHardware ? 1 : 0);
  kernel.Define("HAS_TAIL", gemm.channels().IsMultipleOf(int64_t{4} * blocks.k0) ? 0 : 1);
  const Dim team_rows = CeilDiv(gemm.rows(), int64_t{4} * blocks.m0);
  const Dim team_columns = CeilDiv(gemm.columns(), int64_t{4} * blocks.n0);
  const Dim teams = gemm.batches() * team_rows * team_columns;
  kernel.Int("teams", teams);
  kernel.Divisor("team_rows", team_rows);
  kernel.Divisor("team_columns", team_columns);
  kernel.Launch(choice, CeilDiv(teams, choice["group"] / kTeamSize), choice["group"]);
}

}  // namespace

const GemmVariant kArmFloatGemm = {VariantName(false), Complete<false>, Candidates<false>, Emit};
const GemmVariant kArmQuantizedGemm = {VariantName(true), Complete<true>, Candidates<true>, Emit};

}  // namespace onnxcl::ops
