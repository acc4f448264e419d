#pragma once

#include <optional>
#include <vector>

#include "ops/cl/emit_context.h"

// Kernels that compute a 1x1 convolution together with the nodes before it.
namespace onnxcl::ops {

inline constexpr char kSeparate[] = "separate";
inline constexpr char kDepthwisePointwise[] = "depthwise_pointwise";
inline constexpr char kScaledPointwise[] = "scaled_pointwise";
inline constexpr char kExcitation[] = "excitation";

// As Operators::Claim, for any node. Any other convolution claims only the Map that casts or
// normalises its image.
std::vector<ir::Value> ClaimForConv(const ir::Node& node);
// For a Conv with claimed nodes. False if they should run separately; then no launch of a run is
// emitted.
bool TryEmitFusedConv(const EmitContext& context, const Site& site);

// A plain 1x1 convolution with constant weights.
bool IsPointwise(const ir::Node& node);
// Its weights as [channels, columns].
Operand PointwiseWeights(const Site& site);
// The choice among `fused`, whose preferred one may have no variant, and separate kernels, which
// give none. Forcing a variant for one of the nodes keeps them separate.
std::optional<Choice> ChooseFusion(const EmitContext& context, Use use, const Alternatives& fused);

bool TryEmitPointwiseTile(const EmitContext& context, const Site& site);
bool TryEmitExcitation(const EmitContext& context, const Site& site);

}  // namespace onnxcl::ops
