#pragma once

#include <initializer_list>

#include "ops/cl/gemm/left_operand.h"
#include "ops/cl/gemm/variant.h"

// What the variants share that keep their tiles in registers: see include/gemm/left.cl and
// include/gemm/right.cl.
namespace onnxcl::ops {

inline Blocks BlocksOf(const Choice& choice) { return {choice["m0"], choice["n0"], choice["k0"]}; }

enum class RightLayout {
  kInPlace,
  // [batch..., columns / n0, taps..., channels, n0]
  kPanels,
  // [batch..., columns, taps..., channels]
  kRuns,
  // [batch..., columns / n0, taps..., channels / 4, n0, 4], of bytes.
  kQuads,
};

// How an optional instruction would run.
enum class Support { kBroken, kSoftware, kHardware };

// Where the device lacks a feature, its software form serves.
Support SupportOf(const EmitContext& context, const std::string& feature);
// Whether defaults should use the feature.
bool TargetHas(const EmitContext& context, const std::string& feature);

bool IsOneOf(int value, std::initializer_list<int> allowed);
bool IsBlockSide(int side);
bool IsQuantized(const Gemm& gemm);
bool IsSingleOrHalf(const Gemm& gemm);
bool LeftIsTransposed(const Gemm& gemm);
// Whether b's neighbours in memory are channels, or else columns.
bool RightRunsAlongChannels(const Gemm& gemm);
bool AllowsRightInPlace(const Gemm& gemm);
// Whether b's panels or quads of `n0` columns can be read as an image.
bool AllowsImage(const EmitContext& context, const Gemm& gemm, int n0);
// Whether half sums have to be added into floats as they go.
bool SettlesHalves(const ir::Numerics& numerics);

// A GemmKernel with all that include/gemm/left.cl needs.
Kernel RegisterKernel(const EmitContext& context, const char* name, const Gemm& gemm, Blocks blocks,
                      bool indirect);
// Lets a RegisterKernel, which starts out with plain arithmetic, follow `numerics`. Its template
// must then settle its terms as include/gemm/sums.cl describes. Call it before AddRight.
void DefineArithmetic(Kernel& kernel, const Gemm& gemm, Blocks blocks,
                      const ir::Numerics& numerics);
// Adds all that include/gemm/right.cl needs.
void AddRight(const EmitContext& context, Kernel& kernel, const Gemm& gemm, Blocks blocks,
              RightLayout layout, bool in_image = false);
// Adds all that include/gemm/byte_quads.cl needs.
void DefineSigns(Kernel& kernel, const Gemm& gemm, bool flips_b);
// Whether the choice's "group" and "slices" suit include/gemm/slices.cl on the target.
bool AllowsSlices(const EmitContext& context, const Choice& choice, Blocks blocks);
// Adds all that include/gemm/slices.cl needs, and launches.
void LaunchSlices(Kernel& kernel, const Gemm& gemm, const Choice& choice,
                  bool slices_are_neighbours);

}  // namespace onnxcl::ops
