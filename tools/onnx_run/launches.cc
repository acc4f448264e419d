#include "tools/onnx_run/launches.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/onnx_run/console.h"

namespace onnxcl::cli {

std::string FormatNodes(const std::vector<NodeName>& nodes) {
  constexpr size_t kListed = 6;
  std::vector<std::string> parts;
  for (const NodeName& node : Span<NodeName>(nodes).subspan(0, kListed)) {
    parts.push_back(node.name.empty() ? node.op_type : node.name + " (" + node.op_type + ")");
  }
  if (nodes.size() > kListed) parts.push_back(absl::StrCat(nodes.size() - kListed, " more"));
  return absl::StrJoin(parts, " + ");
}

std::string FormatLayer(const std::vector<NodeName>& nodes) {
  constexpr size_t kListed = 3;
  if (nodes.size() <= kListed) return FormatNodes(nodes);
  const auto product =
      std::ranges::find_if(nodes, [](const NodeName& node) { return IsProduct(node.op_type); });
  return absl::StrCat(FormatNodes({product != nodes.end() ? *product : nodes.back()}), " + ",
                      nodes.size() - 1, " more");
}

bool IsProduct(const std::string& op_type) {
  const auto words = {"Conv", "MatMul", "Gemm", "Einsum", "Attention"};
  return std::ranges::any_of(words,
                             [&](const char* word) { return absl::StrContains(op_type, word); });
}

LayerWork WorkOfLayer(const std::vector<LaunchReport>& steps, const std::set<int64_t>& layer_steps,
                      int64_t step, const std::vector<std::string>& nodes) {
  const auto own = layer_steps.find(step);
  const int64_t previous = own == layer_steps.begin() ? -1 : *std::prev(own);
  LayerWork work;
  std::set<std::string> seen;
  for (int64_t i = 0; i <= step && i < std::ssize(steps); ++i) {
    if (i < step && layer_steps.contains(i)) continue;
    bool feeds = i > previous;
    for (const NodeName& node : steps[i].nodes) {
      if (i < step && !std::ranges::binary_search(nodes, node.name)) continue;
      feeds = true;
      if (seen.insert(node.name).second) work.nodes.push_back(node);
    }
    std::string kernel = steps[i].variant;
    if (!steps[i].parameters.empty()) absl::StrAppend(&kernel, " (", steps[i].parameters, ")");
    if (feeds && std::ranges::count(work.kernels, kernel) == 0) work.kernels.push_back(kernel);
  }
  return work;
}

Json NodesJson(const std::vector<NodeName>& nodes) {
  Json list = Json::array();
  for (const NodeName& node : nodes) {
    list.push_back(Json::object({{"name", node.name}, {"op", node.op_type}}));
  }
  return list;
}

Json StepJson(const LaunchReport& step) {
  return Json::object({{"nodes", NodesJson(step.nodes)},
                       {"variant", step.variant},
                       {"parameters", step.parameters},
                       {"runs_on", step.on_host ? "host" : "device"},
                       {"flops", step.flops},
                       {"bytes", step.bytes_moved}});
}

Json TotalsJson(const RunReport& report, const ocl::Device* device) {
  const auto statistics = device != nullptr ? device->statistics() : ocl::DeviceStatistics();
  return Json::object({{"launches", report.launches},
                       {"chained_launches", report.chained_launches},
                       {"chains", report.chains},
                       {"host_nodes", report.host_nodes},
                       {"waits", report.waits},
                       {"programs_built", statistics.programs_built},
                       {"programs_from_cache", statistics.programs_from_cache},
                       {"arena_bytes", report.arena_bytes},
                       {"arena_lower_bound_bytes", report.arena_lower_bound_bytes},
                       {"weight_bytes", report.weight_bytes},
                       {"device_bytes", report.device_bytes}});
}

void PrintTotals(const RunReport& report) {
  Print("launches: ", report.launches, ", host nodes: ", report.host_nodes);
  if (report.chains > 0)
    Print("chains: ", report.chains, ", of ", report.chained_launches, " launches");
  Print("arena: ", FormatBytes(report.arena_bytes), " (lower bound ",
        FormatBytes(report.arena_lower_bound_bytes), ")");
  Print("device memory: ", FormatBytes(report.device_bytes), ", of which weights ",
        FormatBytes(report.weight_bytes));
}

std::vector<LaunchReport> Profile(Session& session, const Inputs& inputs, int runs) {
  std::vector<RunReport> reports(runs);
  for (RunReport& report : reports) session.Run(inputs, {.profile = true, .report = &report});
  std::vector<LaunchReport> steps = reports.back().steps;
  // Random ops can steer control flow, and runs that took another path do not line up.
  std::erase_if(reports, [&](const RunReport& run) { return run.steps.size() != steps.size(); });
  double end_ms = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<double> starts;
    std::vector<double> durations;
    for (const RunReport& report : reports) {
      starts.push_back(report.steps[i].start_ms);
      durations.push_back(report.steps[i].duration_ms);
    }
    // Medians from different runs could overlap, which a trace cannot show.
    steps[i].start_ms = std::max(end_ms, Percentile(starts, 0.5));
    steps[i].duration_ms = Percentile(durations, 0.5);
    end_ms = steps[i].start_ms + steps[i].duration_ms;
  }
  return steps;
}

double Percentile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   position - std::floor(position));
}

}  // namespace onnxcl::cli
