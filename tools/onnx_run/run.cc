#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/accuracy.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"
#include "tools/onnx_run/outputs.h"
#include "tools/onnx_run/session.h"
#include "tools/tensor_files/files.h"
#include "tools/tensor_files/text.h"

namespace onnxcl::cli {
namespace {

constexpr int64_t kListedElements = 10;
constexpr int64_t kListedRows = 8;
constexpr int kDefaultTop = 5;

// Of the finite elements; NaN if there are none.
struct Statistics {
  double min = NAN;
  double max = NAN;
  double mean = NAN;
  int64_t nans = 0;
  int64_t infinities = 0;
};

struct Prediction {
  int64_t row;
  int64_t index;
  double score;
  std::optional<std::string> label;
};

bool HasNumbers(const Datum& datum) {
  return datum.kind == Datum::Kind::kTensor && datum.tensor.dtype() != DType::kString;
}

Statistics StatisticsOf(const Tensor& tensor) {
  Statistics result;
  double sum = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.GetDouble(i);
    result.nans += std::isnan(value);
    result.infinities += std::isinf(value);
    if (!std::isfinite(value)) continue;
    result.min = std::fmin(result.min, value);
    result.max = std::fmax(result.max, value);
    sum += value;
  }
  const int64_t finite = tensor.size() - result.nans - result.infinities;
  if (finite > 0) result.mean = sum / static_cast<double>(finite);
  return result;
}

void WarnOfNaN(const ModelInfo& model, const std::vector<Datum>& outputs, Precision precision) {
  if (!StoresHalves(precision)) return;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!HasNumbers(outputs[i]) || StatisticsOf(outputs[i].tensor).nans == 0) continue;
    return Log(LogLevel::kWarning,
               absl::StrCat("output '", model.outputs[i].name,
                            "' holds NaN, as after an overflow of float16. 'onnx-run compare MODEL "
                            "--precision ",
                            Name(precision), " --fix FILE' finds the nodes to keep in float32"));
  }
}

std::string Summary(const Datum& datum) {
  if (datum.kind != Datum::Kind::kTensor) return "";
  const Tensor& tensor = datum.tensor;
  if (tensor.size() <= kListedElements || !HasNumbers(datum)) {
    std::vector<std::string> elements;
    for (int64_t i = 0; i < std::min(tensor.size(), kListedElements); ++i) {
      elements.push_back(FormatElement(tensor, i));
    }
    if (tensor.size() > kListedElements) elements.emplace_back("...");
    return absl::StrCat("[", absl::StrJoin(elements, ", "), "]");
  }
  const Statistics statistics = StatisticsOf(tensor);
  std::string text =
      absl::StrCat("min ", statistics.min, ", max ", statistics.max, ", mean ", statistics.mean);
  if (statistics.nans > 0) absl::StrAppend(&text, ", ", statistics.nans, " NaN");
  if (statistics.infinities > 0) absl::StrAppend(&text, ", ", statistics.infinities, " Inf");
  return text;
}

// Turns outputs into named classes, following --top and --labels.
class Classifier {
 public:
  explicit Classifier(const Arguments& arguments) : path_(arguments.labels), top_(arguments.top) {
    if (path_.empty()) return;
    labels_ = Concerning(path_, [&] { return files::ParseLabels(files::ReadFile(path_)); });
    if (top_ == 0) top_ = kDefaultTop;
  }

  // Labels that are off by a header or a background class would name every class wrongly.
  void CheckLabelCount(const std::vector<Datum>& outputs) const {
    if (labels_.empty()) return;
    std::vector<int64_t> counts;
    for (const Datum& output : outputs) {
      if (!HasNumbers(output)) continue;
      counts.push_back(ClassCount(output.tensor));
      if (counts.back() == labels_.size()) return;
    }
    Fail(ErrorKind::kInvalidInput, path_, " has ", labels_.size(), " lines, but the model scores ",
         counts.empty() ? "no" : absl::StrJoin(counts, " or "),
         " classes; it needs exactly one line for each");
  }

  std::vector<Prediction> Predict(const Datum& output, int64_t most_rows) const {
    std::vector<Prediction> predictions;
    if (top_ == 0 || !HasNumbers(output)) return predictions;
    const Tensor& scores = output.tensor;
    const int64_t classes = ClassCount(scores);
    for (int64_t row = 0; row < std::min(scores.size() / classes, most_rows); ++row) {
      for (const int64_t index : TopClasses(scores, row, top_)) {
        predictions.push_back({row, index, scores.GetDouble(row * classes + index)});
        if (classes == labels_.size()) predictions.back().label = labels_[index];
      }
    }
    return predictions;
  }

 private:
  std::string path_;
  int top_;
  std::vector<std::string> labels_;
};

Json OutputJson(const std::string& name, const Datum& output, const Classifier& classifier) {
  Json json = DatumJson(name, output);
  if (!HasNumbers(output)) return json;
  const Statistics statistics = StatisticsOf(output.tensor);
  json.update(Json::object({{"min", statistics.min},
                            {"max", statistics.max},
                            {"mean", statistics.mean},
                            {"nan", statistics.nans},
                            {"inf", statistics.infinities}}));
  if (output.tensor.size() <= kListedElements) {
    const bool exact = !IsFloat(output.tensor.dtype()) && output.tensor.dtype() != DType::kUInt64;
    json["values"] = exact ? Json(output.tensor.ToInts()) : Json(output.tensor.ToDoubles());
  }
  std::vector<Json> top;
  for (const Prediction& prediction : classifier.Predict(output, output.tensor.size())) {
    top.push_back(Json::object({{"row", prediction.row},
                                {"index", prediction.index},
                                {"score", prediction.score},
                                {"label", prediction.label}}));
  }
  if (!top.empty()) json["top"] = top;
  return json;
}

void PrintOutput(const std::string& name, const Datum& output, const Classifier& classifier) {
  Print(name, ": ", DescribeType(output), "  ", Summary(output));
  const std::vector<Prediction> predictions = classifier.Predict(output, kListedRows);
  if (predictions.empty()) return;
  const int64_t rows = output.tensor.size() / ClassCount(output.tensor);
  Table table;
  for (const Prediction& prediction : predictions) {
    auto& cells = table.emplace_back();
    if (rows > 1) cells.push_back(absl::StrCat("row ", prediction.row));
    cells.push_back(absl::StrCat("class ", prediction.index));
    if (prediction.label) cells.push_back(*prediction.label);
    cells.push_back(absl::StrCat(prediction.score));
  }
  PrintTable(table);
  if (rows > kListedRows) Print("  and ", rows - kListedRows, " more rows, which --json lists");
}

}  // namespace

ExitStatus RunCommand(const Arguments& arguments) {
  const Classifier classifier(arguments);
  Session session(arguments);
  const ModelInfo& model = session.info();
  const Inputs inputs = PrepareInputs(model, arguments);
  RunReport report;
  const Stopwatch stopwatch;
  const std::vector<Datum> outputs = session.Run(inputs, {.report = &report});
  const double run_ms = stopwatch.Milliseconds() - report.compile_ms;
  classifier.CheckLabelCount(outputs);
  WriteOutputs(model, outputs, arguments);
  WarnOfNaN(model, outputs, arguments.model_options.precision);

  if (!arguments.json) {
    Print("device: ", session.device_name());
    Print("time: ", FormatMilliseconds(run_ms), " (first run; loading took ",
          FormatMilliseconds(session.load_ms()), " and compiling ",
          FormatMilliseconds(report.compile_ms), ")");
    for (size_t i = 0; i < outputs.size(); ++i) {
      PrintOutput(model.outputs[i].name, outputs[i], classifier);
    }
    return kSuccess;
  }
  Json json = Json::object({{"device", session.device_name()},
                            {"load_ms", session.load_ms()},
                            {"compile_ms", report.compile_ms},
                            {"run_ms", run_ms},
                            {"generated_inputs", inputs.generated}});
  json.update(TotalsJson(report, session.device().get()));
  Json list = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    list.push_back(OutputJson(model.outputs[i].name, outputs[i], classifier));
  }
  json["outputs"] = list;
  PrintJson(json);
  return kSuccess;
}

}  // namespace onnxcl::cli
