#pragma once

#include <string>
#include <vector>

#include "runtime/executor/run_options.h"
#include "tools/onnx_run/json.h"
#include "tools/onnx_run/session.h"

// How run reports are shown.
namespace onnxcl::cli {

// "conv1 (Conv) + relu1 (Relu)", cut short if there are many.
std::string FormatNodes(const std::vector<NodeName>& nodes);
Json NodesJson(const std::vector<NodeName>& nodes);
Json StepJson(const LaunchReport& step);

// Counts and sizes, with the programs that `device` has built so far.
Json TotalsJson(const RunReport& report, const ocl::Device* device);
void PrintTotals(const RunReport& report);

// The steps of a run, with the median of their device times over `runs` runs.
std::vector<LaunchReport> Profile(Session& session, const Inputs& inputs, int runs);
// With linear interpolation; `fraction` 0.5 gives the median.
double Percentile(std::vector<double> values, double fraction);

}  // namespace onnxcl::cli
