#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {
namespace {

std::string DomainName(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

// Each size is a number, a name, or null.
Json ShapeJson(const ValueInfo& value) {
  if (!value.shape) return {};
  Json shape = Json::array();
  for (const DeclaredDim& dim : *value.shape) {
    if (dim.size >= 0) {
      shape.push_back(dim.size);
    } else {
      shape.push_back(dim.name.empty() ? Json() : Json(dim.name));
    }
  }
  return shape;
}

Json ValuesJson(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const ValueInfo& value : values) {
    list.push_back(Json::object({{"name", value.name},
                                 {"type", files::FormatDeclaredType(value)},
                                 {"shape", ShapeJson(value)}}));
  }
  return list;
}

Json ModelJson(const ModelInfo& model) {
  Json opsets = Json::object();
  for (const auto& [domain, version] : model.opsets) opsets[DomainName(domain)] = version;
  Json unsupported = Json::array();
  for (const UnsupportedNode& node : model.unsupported) {
    unsupported.push_back(
        Json::object({{"name", node.name}, {"op", node.op_type}, {"reason", node.reason}}));
  }
  return Json::object({{"producer", model.producer},
                       {"opsets", opsets},
                       {"nodes", model.node_count},
                       {"model_weight_bytes", model.weight_bytes},
                       {"inputs", ValuesJson(model.inputs)},
                       {"outputs", ValuesJson(model.outputs)},
                       {"unsupported", unsupported}});
}

void PrintValues(const char* title, const std::vector<ValueInfo>& values) {
  Print(title);
  Table table;
  for (const ValueInfo& value : values) {
    table.push_back(
        {value.name, files::FormatDeclaredType(value), files::FormatDeclaredShape(value)});
  }
  PrintTable(table);
}

void PrintModel(const ModelInfo& model) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : model.opsets) {
    opsets.push_back(absl::StrCat(DomainName(domain), " ", version));
  }
  if (!model.producer.empty()) Print("producer: ", model.producer);
  Print("opsets: ", absl::StrJoin(opsets, ", "));
  Print("nodes: ", model.node_count, ", weights: ", FormatBytes(model.weight_bytes));
  PrintValues("inputs:", model.inputs);
  PrintValues("outputs:", model.outputs);
  Print("unsupported nodes: ", model.unsupported.size());
  Table table;
  for (const UnsupportedNode& node : model.unsupported) {
    table.push_back({node.name, node.op_type, node.reason});
  }
  PrintTable(table);
}

void PrintPlan(const RunReport& report, const std::string& device) {
  Print("plan for ", device, ":");
  Table table = {{"#", "on", "variant", "parameters", "nodes"}};
  for (const LaunchReport& step : report.steps) {
    table.push_back({absl::StrCat(table.size() - 1), step.on_host ? "host" : "device", step.variant,
                     step.parameters, FormatNodes(step.nodes)});
  }
  PrintTable(table);
  PrintTotals(report);
}

// Prints the plan, or adds it to `json`.
void InspectPlan(const Arguments& arguments, Json& json) {
  Session session(arguments);
  RunReport report;
  session.Run(PrepareInputs(session.info(), arguments), {.plan_only = true, .report = &report});
  const std::string& target = arguments.model_options.target;
  if (!arguments.json) return PrintPlan(report, target.empty() ? session.device_name() : target);
  json["device"] = session.device_name();
  if (!target.empty()) json["target"] = target;
  json.update(TotalsJson(report, session.device().get()));
  Json steps = Json::array();
  for (const LaunchReport& step : report.steps) steps.push_back(StepJson(step));
  json["plan"] = steps;
}

}  // namespace

ExitStatus InspectCommand(const Arguments& arguments) {
  const std::string path = ModelPath(arguments.model);
  const ModelInfo model = Concerning(
      path, [&] { return InspectModel({.path = path}, arguments.model_options.limits); });
  Json json = ModelJson(model);
  if (!arguments.json) PrintModel(model);
  if (arguments.plan && model.unsupported.empty()) InspectPlan(arguments, json);
  if (arguments.json) PrintJson(json);
  if (model.unsupported.empty()) return kSuccess;

  std::vector<NodeName> nodes;
  for (const UnsupportedNode& node : model.unsupported) nodes.push_back({node.name, node.op_type});
  PrintDiagnostic(absl::StrCat("error: ", path, ": unsupported nodes: ", FormatNodes(nodes)));
  return kBadUsage;
}

}  // namespace onnxcl::cli
