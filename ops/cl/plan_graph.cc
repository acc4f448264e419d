#include "ops/cl/plan_graph.h"

#include <algorithm>

#include "ops/cl/attention/fused.h"
#include "ops/cl/attention/split.h"
#include "ops/cl/elementwise/append.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/elementwise/scalars.h"
#include "ops/cl/gemm/block_quantized.h"
#include "ops/cl/gemm/few_rows.h"
#include "ops/cl/gemm/tied_tables.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/operators.h"
#include "ops/cl/recurrent/recurrent.h"
#include "ops/cl/window/fused.h"
#include "ops/codegen/exact_division.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

// OpenCL 2.0 would let work-groups be ragged, which costs some drivers time.
std::string NewestLanguageOption(const ocl::DeviceInfo& device) {
  if (device.version.starts_with("OpenCL 1.")) return "";
  const char* version = device.version.starts_with("OpenCL 2.") ? "2.0" : "3.0";
  return absl::StrCat(" -cl-std=CL", version, " -cl-uniform-work-group-size");
}

class ClOperators : public planner::Operators {
 public:
  ClOperators(ir::Graph& graph, const PlanOptions& options)
      : options_(options), target_(IdentifyTarget(options.device, options.model.target)) {
    code_.has_exact_division = options.device.correctly_rounded_divide;
    code_.build_options =
        code_.has_exact_division ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    if (!code_.has_exact_division) is_decisive_ = FindDecisiveNodes(graph);
    code_.newest_language_option = NewestLanguageOption(options.device);
    code_.most_parameter_bytes =
        std::min(options.device.max_parameter_bytes, target_.limits.max_parameter_bytes);
    code_.packs_numbers = target_.policy.packs_numbers;
    EnablePtx(options, target_, code_);
  }

  std::vector<ir::Value> Claim(const ir::Node& node) override {
    tied_tables_.Note(node);
    if (node.empty()) return {};
    if (node.Is<ir::MapOp>()) return ClaimScalars(node);
    if (node.Is<ir::MatMulOp>()) return ClaimForFewRows(target_.policy, node);
    std::vector<ir::Value> claimed =
        node.Is<ir::AttentionOp>() ? ClaimForSplitAttention(node) : ClaimForConv(node);
    // Their kernels would take a Map's formula, and not store its scalars.
    std::erase_if(claimed, [](ir::Value part) { return !ClaimScalars(*part).empty(); });
    return claimed;
  }

  void Emit(const Site& site, planner::PlanBuilder& plan) override {
    code_.is_result_decisive = !code_.has_exact_division && IsDecisive(site);
    const EmitContext context{options_, TargetFor(plan), code_, plan, &site.node};
    if (!tied_tables_.TryEmit(context, site)) EmitSite(context, site);
    if (options_.see_site) options_.see_site(site, plan.launch_count());
  }

  void Copy(const Operand& from, const Operand& to, planner::PlanBuilder& plan) override {
    EmitMap({options_, TargetFor(plan), code_, plan, nullptr}, Formula::Of(AsBits(from)),
            AsBits(to), "copy");
    static const ir::Node copy = {.op = ir::BroadcastOp()};
    if (options_.see_site) options_.see_site({copy, {from}, to}, plan.launch_count());
  }

  std::optional<planner::Chaining> Chains() override {
    const TargetPolicy& policy = target_.policy;
    if (!policy.chains || options_.model.Disables(kChainPass)) return std::nullopt;
    if (!policy.driver.groups_are_threads && !HasDeviceWideFences(options_, target_)) {
      return std::nullopt;
    }
    return planner::Chaining{*policy.chains, TemplateText(code_, "intrinsics/chain.cl"),
                             TemplateText(code_, "intrinsics/chain_member.cl"),
                             code_.build_options};
  }

 private:
  bool IsDecisive(const Site& site) const {
    return is_decisive_[site.node.id] ||
           std::ranges::any_of(site.claimed, [&](const Site& part) { return IsDecisive(part); });
  }

  Target& TargetFor(const planner::PlanBuilder& plan) {
    const auto limit = options_.group_limits.find(plan.node());
    target_.limits.max_work_group_size = limit == options_.group_limits.end()
                                             ? largest_group_
                                             : std::min(largest_group_, limit->second);
    return target_;
  }

  // Copies of all types of one width share a program, and keep every bit.
  static Operand AsBits(Operand operand) {
    for (const DType bits : {DType::kUInt2, DType::kUInt4, DType::kUInt8, DType::kUInt16,
                             DType::kUInt32, DType::kUInt64}) {
      if (Bits(bits) == Bits(operand.dtype)) operand.dtype = bits;
    }
    return operand;
  }

  const PlanOptions& options_;
  Target target_;
  int64_t largest_group_ = target_.limits.max_work_group_size;
  CodeEnvironment code_;
  TiedTables tied_tables_;
  // By node id, on a device without exact division.
  std::vector<bool> is_decisive_;
};

}  // namespace

void EmitSite(const EmitContext& context, const Site& site) {
  const ir::Node& node = site.node;
  if (node.Is<ir::MapOp>()) return EmitMapWithScalars(context, site);
  if (node.Is<ir::ConvOp>()) return EmitConv(context, site);
  if (node.Is<ir::MatMulOp>()) return EmitMatMul(context, site);
  if (node.Is<ir::GroupedMatMulOp>()) return EmitGroupedMatMul(context, site);
  if (node.Is<ir::PoolOp>()) return EmitPool(context, site);
  if (node.Is<ir::ReduceOp>()) return EmitReduce(context, site);
  if (node.Is<ir::SoftmaxOp>() || node.Is<ir::NormOp>()) return EmitNormalization(context, site);
  if (node.Is<ir::AttentionOp>()) return EmitAttention(context, site);
  if (node.Is<ir::PrefixOp>()) return EmitPrefix(context, site);
  if (node.Is<ir::SortOp>()) return EmitSort(context, site);
  if (node.Is<ir::AppendOp>()) return EmitAppend(context, site);
  if (node.Is<ir::ScatterOp>()) return EmitScatter(context, site);
  if (node.Is<ir::RecurrentOp>()) return EmitRecurrent(context, site);
  if (node.Is<ir::LinearAttentionOp>()) return EmitLinearAttention(context, site);
  Fail(ErrorKind::kInternal, "no operator for ", ir::Name(node.op));
}

void EmitClaimed(const EmitContext& context, const Site& site) {
  for (const Site& claimed : site.claimed) {
    EmitContext own = context;
    own.node = &claimed.node;
    planner::AddLaunchesOf(claimed, context.plan, [&] { EmitSite(own, claimed); });
  }
  context.plan.set_origins(site.node.origins);
}

std::vector<std::string> VariantNames() {
  std::vector<std::string> names = {kTensorCoreAttention,  kFloatAttention,   kSplitAttention,
                                    kSerialAttention,      kAttentionInSteps, kBlockPackedVariant,
                                    kBlockExpandedVariant, kRecurrentSpread};
  for (std::string& name : GemmVariantNames()) names.push_back(std::move(name));
  return names;
}

std::shared_ptr<const planner::Plan> PlanGraph(ir::Graph& graph, const PlanOptions& options) {
  ClOperators operators(graph, options);
  return planner::MakePlan(graph, operators);
}

}  // namespace onnxcl::ops
