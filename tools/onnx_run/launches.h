#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/executor/run_options.h"
#include "tools/onnx_run/json.h"
#include "tools/onnx_run/session.h"

// How run reports are shown.
namespace onnxcl::cli {

// "conv1 (Conv) + relu1 (Relu)", cut short if there are many.
std::string FormatNodes(const std::vector<NodeName>& nodes);
// As that, but many nodes are summed up by their product, or else by the last.
std::string FormatLayer(const std::vector<NodeName>& nodes);
// Whether the op is a convolution, a matrix product or attention.
bool IsProduct(const std::string& op_type);
Json NodesJson(const std::vector<NodeName>& nodes);
Json StepJson(const LaunchReport& step);

// What lies between earlier layers and one layer.
struct LayerWork {
  std::vector<NodeName> nodes;
  // "tiled (m0=4,n0=4)"
  std::vector<std::string> kernels;
};
// A step that leaves no layer counts for the layers that it feeds. `layer_steps` are those that
// leave one, `step` is this layer's, and `nodes` are the sorted names of its ONNX nodes.
LayerWork WorkOfLayer(const std::vector<LaunchReport>& steps, const std::set<int64_t>& layer_steps,
                      int64_t step, const std::vector<std::string>& nodes);

// Counts and sizes, with the programs that `device` has built so far.
Json TotalsJson(const RunReport& report, const ocl::Device* device);
void PrintTotals(const RunReport& report);

// The steps of a run, with the median of their device times over `runs` runs.
std::vector<LaunchReport> Profile(Session& session, const Inputs& inputs, int runs);
// With linear interpolation; `fraction` 0.5 gives the median.
double Percentile(std::vector<double> values, double fraction);

}  // namespace onnxcl::cli
