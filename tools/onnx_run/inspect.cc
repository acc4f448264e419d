#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ops/cl/targets/target.h"
#include "runtime/api/state_pairs.h"
#include "runtime/ir/graph.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/kernel_files.h"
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

void PrintSteps(const std::vector<LaunchReport>& steps, const std::optional<KernelFiles>& files) {
  Table table;
  const auto add = [&](std::vector<std::string> row, const std::string& file) {
    // Before the nodes, whose list is ragged.
    if (files) row.insert(row.end() - 1, file);
    table.push_back(std::move(row));
  };
  add({"#", "on", "variant", "parameters", "nodes"}, "file");
  for (size_t i = 0; i < steps.size(); ++i) {
    const LaunchReport& step = steps[i];
    add({absl::StrCat(i), step.on_host ? "host" : "device", step.variant, step.parameters,
         FormatNodes(step.nodes)},
        files ? files->NameOf(step) : "");
    if (step.then_waits) table.push_back({"", "host", "wait"});
  }
  PrintTable(table);
}

Json StepsJson(const std::vector<LaunchReport>& steps, const std::optional<KernelFiles>& files) {
  Json list = Json::array();
  for (const LaunchReport& step : steps) {
    Json entry = StepJson(step);
    entry["then_waits"] = step.then_waits;
    if (files && step.program != nullptr) entry["file"] = files->NameOf(step);
    list.push_back(std::move(entry));
  }
  return list;
}

// Prints the plan, or adds it to `json`.
void ShowPlan(const Arguments& arguments, const Session& session, const RunReport& report,
              Json& json) {
  std::optional<KernelFiles> files;
  if (!arguments.dump_kernels.empty()) files.emplace(report).Write(arguments.dump_kernels);
  const std::string& target = arguments.model_options.target;
  if (arguments.json) {
    json["device"] = session.device_name();
    if (!target.empty()) json["target"] = target;
    json.update(TotalsJson(report, session.device().get()));
    json["plan"] = StepsJson(report.steps, files);
    if (files) json["preparation"] = StepsJson(report.preparation, files);
    return;
  }
  if (files && !report.preparation.empty()) {
    Print("preparation, which runs once:");
    PrintSteps(report.preparation, files);
  }
  Print("plan for ", target.empty() ? session.device_name() : target, ":");
  PrintSteps(report.steps, files);
  PrintTotals(report);
  if (files) Print("programs written to ", arguments.dump_kernels, ": ", files->size());
}

// Prints a graph, or adds it to `json`.
void ShowIr(const Arguments& arguments, std::string_view stage, const std::string& text,
            Json& json) {
  if (arguments.json) return json["ir"].push_back(Json::object({{"stage", stage}, {"text", text}}));
  Print("after ", std::string(stage), ":");
  for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty())) Print("  ", line);
}

void InspectCompilation(const Arguments& arguments, Json& json) {
  const std::string& target = arguments.model_options.target;
  const bool dumps_kernels = !arguments.dump_kernels.empty();
  if (dumps_kernels && target.empty() && arguments.device == "reference") {
    Fail(ErrorKind::kInvalidInput, "the reference has no kernels; give --dump-kernels a --target");
  }
  Session session(arguments);
  RunReport report;
  RunOptions options{.keep_on_device = OutputsOf(session.info(), FindStatePairs(session.info())),
                     .plan_only = true,
                     .report = &report};
  std::optional<ocl::DeviceInfo> described;
  if (dumps_kernels && !target.empty())
    options.report_for = &described.emplace(ops::DescribeTarget(target));
  if (arguments.dump_ir) {
    json["ir"] = Json::array();
    options.see_ir = [&](std::string_view stage, ir::Graph& graph) {
      ShowIr(arguments, stage, ir::ToString(graph), json);
    };
  }
  session.Run(PrepareInputs(session.info(), arguments), options);
  if (arguments.plan || dumps_kernels) ShowPlan(arguments, session, report, json);
}

}  // namespace

ExitStatus InspectCommand(const Arguments& arguments) {
  const std::string path = ModelPath(arguments.model);
  const ModelInfo model = Concerning(
      path, [&] { return InspectModel({.path = path}, arguments.model_options.limits); });
  Json json = ModelJson(model);
  if (!arguments.json) PrintModel(model);
  const bool compiles = arguments.plan || arguments.dump_ir || !arguments.dump_kernels.empty();
  if (compiles && model.unsupported.empty()) InspectCompilation(arguments, json);
  if (arguments.json) PrintJson(json);
  if (model.unsupported.empty()) return kSuccess;

  std::vector<NodeName> nodes;
  for (const UnsupportedNode& node : model.unsupported) nodes.push_back({node.name, node.op_type});
  PrintDiagnostic(absl::StrCat("error: ", path, ": unsupported nodes: ", FormatNodes(nodes)));
  return kBadUsage;
}

}  // namespace onnxcl::cli
