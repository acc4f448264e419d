#pragma once

#include <optional>
#include <vector>

#include "ops/cl/emit_context.h"

// Attention that takes a few queries of all the heads that share a key head together, and splits
// their keys among work-groups. The kernel takes in the formula of the queries, such as their
// rotation, and the Appends to both caches.
namespace onnxcl::ops {

// For GPUs, and for CPUs.
inline constexpr char kSplitAttention[] = "attention_split";
inline constexpr char kSerialAttention[] = "attention_serial";

// Whether there are so few queries that the time goes into reading keys and values.
bool IsDecoding(const ir::Node& attention);
std::vector<ir::Value> ClaimForSplitAttention(const ir::Node& attention);
// Whether keys and values can be read where they are, without a copy.
bool ReadsInPlace(const Site& site);
// As Alternatives has them. Both are empty if the variants cannot do the problem.
std::optional<Choice> CompleteSplitAttention(const EmitContext& context, const Site& site,
                                             const Choice& given);
std::vector<Choice> SplitAttentionCandidates(const EmitContext& context, const Site& site);
// The variant that suits the target.
Choice SplitAttentionFor(const EmitContext& context);
// Also computes what the site claimed.
void EmitSplitAttention(const EmitContext& context, const Site& site, const Choice& choice);

}  // namespace onnxcl::ops
