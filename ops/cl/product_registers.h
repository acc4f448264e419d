#pragma once

#include <initializer_list>

#include "ops/cl/product_variant.h"

// What the variants share that keep their tiles in registers: see product_left.cl and
// product_right.cl.
namespace onnxcl::ops {

// A work-item makes m0 x n0 results, k0 channels at a step.
struct Blocks {
  int m0;
  int n0;
  int k0;

  static Blocks Of(const Choice& choice) { return {choice["m0"], choice["n0"], choice["k0"]}; }
};

enum class RightLayout {
  kInPlace,
  // [batch..., columns / n0, taps..., channels, n0]
  kPanels,
  // [batch..., columns, taps..., channels]
  kRuns,
  // kRuns, seen as an image.
  kImage,
};

// How an optional instruction would run.
enum class Support { kBroken, kSoftware, kHardware };

// Where the device lacks a feature, its software form serves.
Support SupportOf(const Context& context, const std::string& feature);
// Whether defaults should use the feature.
bool TargetHas(const Context& context, const std::string& feature);

bool IsOneOf(int value, std::initializer_list<int> allowed);
bool IsBlockSide(int side);
bool IsQuantized(const MatrixProduct& product);
bool IsSingleOrHalf(const MatrixProduct& product);
// Whether b's neighbours in memory are channels, or else columns.
bool RightRunsAlongChannels(const MatrixProduct& product);
bool AllowsRightInPlace(const MatrixProduct& product);
// Whether b can be an image that is read `k0` channels at a time.
bool AllowsImage(const Context& context, const MatrixProduct& product, int k0);

// A ProductKernel with all that product_left.cl needs. Without `aligns_steps`, a step may start at
// any channel.
Kernel RegisterKernel(const Context& context, const char* name, const MatrixProduct& product,
                      Blocks blocks, bool indirect, bool aligns_steps = true);
// Adds all that product_right.cl needs.
void AddRight(const Context& context, Kernel& kernel, const MatrixProduct& product, Blocks blocks,
              RightLayout layout);
// Adds all that byte_quads.cl needs.
void DefineSigns(Kernel& kernel, const MatrixProduct& product, bool flips_b);
// Whether the choice's "group" and "slices" suit product_slices.cl on the target.
bool AllowsSlices(const Context& context, const Choice& choice, Blocks blocks);
// Adds all that product_slices.cl needs, and launches.
void LaunchSlices(Kernel& kernel, const MatrixProduct& product, const Choice& choice,
                  bool slices_are_neighbours);

}  // namespace onnxcl::ops
