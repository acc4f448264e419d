#include "runtime/executor/recorder.h"

#include <algorithm>
#include <cmath>

#include "runtime/executor/chain_program.h"

namespace onnxcl::executor {
namespace {

double Milliseconds(uint64_t from_ns, uint64_t to_ns) {
  return static_cast<double>(static_cast<int64_t>(to_ns - from_ns)) * 1e-6;
}

LaunchReport ReportOf(const planner::Launch& launch, Span<int64_t> dims) {
  return {.nodes = NamesOf(launch.origins),
          .variant = launch.variant,
          .parameters = launch.parameters,
          .program = launch.program,
          .flops = launch.flops.In(dims),
          .bytes_moved = launch.bytes_moved.In(dims)};
}

}  // namespace

std::vector<NodeName> NamesOf(const ir::Origins& origins) {
  std::vector<NodeName> names;
  names.reserve(origins.size());
  for (const auto& origin : origins) names.push_back({origin->name, origin->op_type});
  return names;
}

Recorder::Recorder(RunReport* report) : report_(report) {
  if (report_ != nullptr) *report_ = {};
}

void Recorder::AddLaunch(const planner::Launch& launch, Span<int64_t> dims,
                         ocl::Owned<cl_event> event, double share) {
  const int64_t step = steps_++;
  if (report_ == nullptr) return;
  ++report_->launches;
  LaunchReport& added = report_->steps.emplace_back(ReportOf(launch, dims));
  for (int64_t* amount : {&added.flops, &added.bytes_moved}) {
    *amount = std::llround(static_cast<double>(*amount) * share);
  }
  if (event != nullptr) events_.emplace_back(step, std::move(event));
}

void Recorder::AddChain(Span<planner::Launch> launches, Span<int64_t> dims) {
  const int64_t before = steps_;
  for (const planner::Launch& launch : launches) {
    if (HasWork(launch, dims)) AddLaunch(launch, dims, nullptr);
  }
  if (report_ == nullptr) return;
  ++report_->chains;
  report_->chained_launches += steps_ - before;
}

std::vector<Tensor> Recorder::Describe(const planner::Plan& plan, Span<int64_t> dims) {
  if (Members members = report_ != nullptr ? MembersFor(plan) : Members(); !members.empty()) {
    report_->chain_programs.emplace_back(
        [chaining = *plan.chaining, members] { return ChainSource(chaining, members); });
  }
  for (const planner::Launch& launch : plan.launches) {
    if (HasWork(launch, dims)) AddLaunch(launch, dims, nullptr);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(plan.outputs.size());
  for (const planner::TensorType& type : plan.outputs) {
    outputs.push_back(
        Tensor::Borrow(type.dtype, planner::ExtentsIn(type.shape, dims), nullptr, nullptr));
  }
  return outputs;
}

void Recorder::AddHostNode(const ir::Origin& origin) {
  ++steps_;
  if (report_ == nullptr) return;
  ++report_->host_nodes;
  report_->steps.push_back(
      {.nodes = {{origin.name, origin.op_type}}, .variant = "host", .on_host = true});
}

void Recorder::AddMemory(const std::shared_ptr<const SharedPlan>& plan, const Binding& binding) {
  if (report_ == nullptr) return;
  if (plans_.insert(plan).second) {
    for (const planner::Launch& launch : plan->plan().preparation) {
      report_->preparation.push_back(ReportOf(launch, binding.dims));
    }
    for (const int index : plan->resident_weights()) {
      const planner::Storage& storage = plan->plan().storages[index];
      if (!storage.key.empty() && !weight_keys_.insert(storage.key).second) continue;
      report_->weight_bytes += planner::AlignStorage(storage.bytes.In(binding.dims));
    }
  }
  // The graphs of a run take turns in one arena.
  report_->arena_bytes = std::max(report_->arena_bytes, binding.arena.total_bytes);
  report_->arena_lower_bound_bytes =
      std::max(report_->arena_lower_bound_bytes, binding.arena.lower_bound_bytes);
  input_output_bytes_ = std::max(input_output_bytes_, binding.input_output_bytes);
  report_->device_bytes = report_->arena_bytes + report_->weight_bytes + input_output_bytes_;
}

void Recorder::AddCompileTime(std::chrono::steady_clock::duration time) {
  if (report_ == nullptr) return;
  report_->compile_ms += std::chrono::duration<double, std::milli>(time).count();
}

void Recorder::AddCompiledGraph() {
  if (report_ != nullptr) ++report_->graphs_compiled;
}

void Recorder::MarkWait() {
  if (report_ == nullptr) return;
  const auto last = std::find_if(report_->steps.rbegin(), report_->steps.rend(),
                                 [](const LaunchReport& step) { return !step.on_host; });
  if (last != report_->steps.rend()) last->then_waits = true;
}

void Recorder::SetWaits(int64_t waits) {
  if (report_ != nullptr) report_->waits = waits;
}

void Recorder::ReadEvents() {
  for (const auto& [step, event] : events_) {
    const ocl::Interval time = ocl::TimeOf(event.get());
    if (!first_start_ns_) first_start_ns_ = time.start_ns;
    report_->steps[step].start_ms = Milliseconds(*first_start_ns_, time.start_ns);
    report_->steps[step].duration_ms = Milliseconds(time.start_ns, time.end_ns);
  }
  events_.clear();
}

}  // namespace onnxcl::executor
