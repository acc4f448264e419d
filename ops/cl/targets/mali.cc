// Arm's Mali GPUs. The tables are Arm Compute Library's; nothing here was measured on one.

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "ops/cl/sizes.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

using enum DType;

constexpr char kHalves[] = "cl_khr_fp16";
constexpr char kArmDot[] = "cl_khr_fp16 cl_arm_integer_dot_product_int8";
constexpr char kArmDots[] =
    "cl_khr_fp16 cl_arm_integer_dot_product_int8 cl_arm_integer_dot_product_accumulate_int8 "
    "cl_khr_subgroups";
constexpr char kArmShuffles[] =
    "cl_khr_fp16 cl_arm_integer_dot_product_int8 cl_arm_integer_dot_product_accumulate_int8 "
    "cl_khr_subgroups cl_khr_subgroup_shuffle";
constexpr char kArmMatrix[] =
    "cl_khr_fp16 cl_arm_integer_dot_product_int8 cl_arm_integer_dot_product_accumulate_int8 "
    "cl_khr_subgroups cl_khr_subgroup_shuffle cl_khr_integer_dot_product cl_arm_matrix_multiply";

constexpr Profile kProfiles[] = {
    {"Mali-T860", 4, 256, 32, 65536, 32, kHalves},
    {"Mali-G52", 2, 384, 32, 65536, 64, kArmDot},
    {"Mali-G71", 8, 384, 32, 65536, 64, kHalves},
    {"Mali-G72", 12, 384, 32, 65536, 64, kHalves},
    {"Mali-G76", 10, 384, 32, 65536, 64, kArmDot},
    {"Mali-G57", 3, 512, 32, 65536, 64, kArmDots},
    {"Mali-G77", 9, 512, 32, 65536, 64, kArmDots},
    {"Mali-G78", 14, 512, 32, 65536, 64, kArmDots},
    {"Mali-G610", 4, 1024, 32, 65536, 64, kArmShuffles},
    {"Mali-G710", 10, 1024, 32, 65536, 64, kArmShuffles},
    {"Mali-G615", 6, 1024, 32, 65536, 64, kArmMatrix},
    {"Mali-G715", 11, 1024, 32, 65536, 64, kArmMatrix},
    {"Mali-G720", 12, 1024, 32, 65536, 64, kArmMatrix},
    {"Panfrost-G610", 4, 256, 32, 16384, 0, "cl_khr_fp16 cl_khr_integer_dot_product", 0, kRusticl},
};

constexpr int64_t kAny = std::numeric_limits<int64_t>::max();

// The first row whose conditions all hold applies.
struct ConvRow {
  DType dtype;
  int64_t most_columns;
  int64_t least_pixels;
  int64_t most_channels;
  int channel_multiple;
  Blocks blocks;
};

// Tuned by Arm on Mali-G77. An n0 of 4 shrinks to the number of columns, as every n0 does.
constexpr ConvRow kValhallConv[] = {
    {kFloat32, 4, 0, kAny, 1, {1, 2, 16}},        //
    {kFloat32, kAny, 16000, kAny, 1, {5, 4, 4}},  //
    {kFloat32, kAny, 0, kAny, 1, {4, 4, 4}},      //
    {kFloat16, 4, 0, kAny, 16, {1, 4, 16}},       //
    {kFloat16, 4, 0, kAny, 8, {1, 4, 8}},         //
    {kFloat16, 4, 0, kAny, 1, {1, 4, 4}},         //
    {kFloat16, kAny, 16000, 3, 1, {8, 4, 4}},     //
    {kFloat16, kAny, 0, kAny, 1, {5, 4, 8}},
};

struct MatMulRow {
  Blocks single_image;
  Blocks single;
  Blocks half_image;
  Blocks half;
  Blocks quantized;
};

// Tuned by Arm on Mali-G710. By whether a, then b, is stored transposed.
constexpr MatMulRow kG710MatMul[2][2] = {
    {{{4, 4, 16}, {4, 4, 8}, {4, 4, 16}, {6, 4, 8}, {6, 4, 4}},
     {{4, 4, 4}, {5, 4, 4}, {6, 4, 8}, {6, 2, 16}, {4, 4, 16}}},
    {{{4, 4, 16}, {4, 4, 4}, {4, 4, 4}, {4, 4, 4}, {4, 4, 8}},
     {{4, 4, 4}, {4, 4, 4}, {4, 4, 16}, {4, 4, 8}, {4, 2, 16}}},
};

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "mali-") || absl::StrContains(text, "immortalis-") ||
         absl::StrContains(text, "panfrost");
}

enum class Generation { kMidgard, kBifrost, kValhallOrLater };

// The whole number counts: G71, G710 and G715 are different GPUs.
Generation GenerationOf(const std::string& name) {
  constexpr int kBifrostModels[] = {31, 51, 52, 71, 72, 76};
  const std::string text = absl::AsciiStrToLower(name);
  if (absl::StrContains(text, "mali-t")) return Generation::kMidgard;
  const std::string prefix = "mali-g";
  const size_t at = text.find(prefix);
  if (at == std::string::npos) return Generation::kValhallOrLater;
  const std::string rest = text.substr(at + prefix.size());
  int number = 0;
  const bool is_bifrost =
      absl::SimpleAtoi(rest.substr(0, rest.find_first_not_of("0123456789")), &number) &&
      std::ranges::count(kBifrostModels, number) > 0;
  return is_bifrost ? Generation::kBifrost : Generation::kValhallOrLater;
}

// The output pixels of one image. The float32 rows divide them by the strides once more.
int64_t TablePixels(const BlockProblem& problem) {
  int64_t pixels = 1;
  for (size_t i = 0; i < problem.extents.size(); ++i) {
    pixels *= problem.extents[i] / (problem.dtype == kFloat32 ? problem.strides[i] : 1);
  }
  return pixels;
}

BlockRule ConvBlocks(const BlockProblem& problem) {
  for (const ConvRow& row : kValhallConv) {
    if (row.dtype == problem.dtype && problem.columns <= row.most_columns &&
        TablePixels(problem) >= row.least_pixels &&
        SizeOrLarge(problem.channels) <= row.most_channels &&
        problem.channels.IsMultipleOf(row.channel_multiple)) {
      return {row.blocks, row.blocks};
    }
  }
  return {kG710MatMul[0][1].quantized};
}

BlockRule Conv3dBlocks(const BlockProblem& problem) {
  const int wide = problem.dtype == kFloat32 ? 2 : 4;
  return {{problem.columns <= 16 ? 1 : wide, 4, 8}};
}

BlockRule MatMulBlocks(const BlockProblem& problem) {
  const MatMulRow& row =
      kG710MatMul[problem.left_is_transposed ? 1 : 0][problem.right_is_transposed ? 1 : 0];
  if (IsInteger(problem.dtype)) return {row.quantized};
  if (problem.dtype != kFloat16) return {row.single, row.single_image};
  // Arm's two columns go with loads of 16 channels, which we have no registers for. With 8, they
  // would take 12 loads for 32 multiplications, where four columns take 7 for 48.
  return {{row.half.m0, std::max(row.half.n0, 4), row.half.k0}, row.half_image};
}

// Arm sized its blocks for kernels that sum halves in half and keep no pointer for each row. Ours
// give up rows until they fit the 64 registers, of which the weights and counters need the rest.
Blocks WithinRegisters(Blocks blocks, const BlockProblem& problem) {
  constexpr int kRowRegisters = 40;
  const int n0 = blocks.n0;
  // A pointer, and in Conv3D a position too.
  int each_row = problem.extents.size() >= 3 ? 4 : 2;
  if (IsInteger(problem.dtype)) {
    each_row += n0 + 1 + blocks.k0 / 4;
  } else if (problem.multiplies_halves) {
    blocks.k0 = std::min(blocks.k0, 8);
    each_row += (n0 + blocks.k0) / 2 + (problem.settles_halves ? n0 + 1 : 0);
  } else {
    // Floats are loaded four channels at a time, whatever k0 is.
    each_row += n0 + 4;
  }
  blocks.m0 = std::min(blocks.m0, kRowRegisters / each_row);
  return blocks;
}

BlockRule BlocksFor(const BlockProblem& problem, const ocl::DeviceInfo& /*limits*/) {
  const size_t axes = problem.extents.size();
  BlockRule rule = axes == 0   ? MatMulBlocks(problem)
                   : axes >= 3 ? Conv3dBlocks(problem)
                               : ConvBlocks(problem);
  rule.in_buffer = WithinRegisters(rule.in_buffer, problem);
  if (rule.in_image) rule.in_image = WithinRegisters(*rule.in_image, problem);
  return rule;
}

TargetPolicy Policy(const ocl::DeviceInfo& limits) {
  TargetPolicy policy;
  policy.gemm.blocks = BlocksFor;
  policy.gemm.dots_mix_signs = false;
  const Generation generation = GenerationOf(limits.name);
  if (generation == Generation::kValhallOrLater) return policy;
  // These have small caches, so a pass that lays out the left operand pays.
  policy.gemm.reshaped = Use::kByDefault;
  policy.subgroup_width = generation == Generation::kMidgard ? 1 : 8;
  if (generation == Generation::kMidgard) policy.gemm.reshaped_column_stack = 2;
  return policy;
}

}  // namespace

Family MaliFamily() { return {"Mali", Recognizes, Policy, kProfiles}; }

}  // namespace onnxcl::ops
