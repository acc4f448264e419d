#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "ops/cl/plan_graph.h"
#include "runtime/cl/device.h"

namespace onnxcl::compiler {

// The launches that compute one node with those that it claimed, or that make one copy.
struct Step {
  // The claimed ones first.
  std::vector<const planner::Site*> Sites() const;
  std::vector<const ocl::ProgramSource*> Programs() const;
  // "native_float (run_gemm_native) for node 'conv1' (Conv)"
  std::string Describe() const;

  planner::Site site;
  // In the order of emission, those of the preparation included.
  std::vector<const planner::Launch*> launches;
  // What its operator asked PlanOptions::probe about, and was allowed.
  std::set<std::string> features;
};

// A plan, whose steps between them have all its launches. It refers to the graph's nodes.
struct PlanInSteps {
  PlanInSteps(ir::Graph& graph, ops::PlanOptions options);

  std::shared_ptr<const planner::Plan> plan;
  std::vector<Step> steps;
};

// Runs a step by itself, at the sizes that it was planned for, on the model's constants and made-up
// inputs, and compares samples of its result with the host reference. Returns what is wrong, or
// nothing. Throws if a call of the driver fails. If the process crashes meanwhile, the file
// `crash_note` is left. The device is used only while `turn` is locked.
std::string CheckStep(const ocl::Device& device, const planner::Plan& plan, const Step& step,
                      Precision precision, const std::string& crash_note, std::mutex& turn);

}  // namespace onnxcl::compiler
