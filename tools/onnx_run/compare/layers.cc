#include "tools/onnx_run/compare/layers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "runtime/base/narrow_float.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/compare/bounds.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

constexpr int kTimingRuns = 3;
// Sums seldom lie so near a rounding boundary that more than this lands a step away.
constexpr double kFlippedShare = 0.01;
constexpr double kFlippedElements = 2;

// In a run that stores halves, a layer that stores float32 can still overflow in its operands. A
// store may saturate instead of giving infinity, so the reference's range counts too.
bool Overflows(const LayerComparison& layer, Precision precision) {
  const bool is_narrow = IsNarrowFloat(layer.stored_type);
  if (!layer.diverges || !(is_narrow || StoresHalves(precision))) return false;
  return layer.isolated.overflows > 0 ||
         (is_narrow && layer.isolated.largest_wanted > LargestFinite(layer.stored_type));
}

// Observes the fused plan as it runs, so that what is compared is what really runs.
class LayerMeasurement {
 public:
  explicit LayerMeasurement(const Analysis& analysis)
      : analysis_(analysis), reference_(analysis.reference), result_(analysis.comparison) {}

  void Run(bool with_times) {
    result_.layer_set = analysis_.set;
    result_.layers.clear();
    ListLayers();
    MeasureAccumulated();
    if (with_times) AddTimes();
    MeasureIsolated();
    if (reference_.is_quantized()) ExcuseTies();
    if (result_.layers.empty()) Note("no intermediate tensor could be compared");
  }

 private:
  void ListLayers() {
    Log(LogLevel::kProgress, "listing layers");
    std::vector<std::string> names;
    std::map<std::string, int> counts;
    RunOptions options;
    options.observe = [](const LayerOutput&) { return std::optional<Tensor>(); };
    options.observes = [&](const std::string& name) {
      if (++counts[name] == 1) names.push_back(name);
      return false;
    };
    analysis_.session.Run(analysis_.inputs, options);
    // A name that comes again is in a loop's body, whose tensors onnxruntime does not give.
    std::erase_if(names, [&](const std::string& name) { return counts[name] > 1; });
    std::vector<LayerFacts> facts = reference_.ComputeLayers(analysis_.set, names);
    for (size_t i = 0; i < names.size(); ++i) {
      if (reference_.HasLayer(names[i])) facts_[names[i]] = std::move(facts[i]);
    }
  }

  void MeasureAccumulated() {
    Log(LogLevel::kProgress, "comparing layers");
    RunReport report;
    RunOptions options = {.report = &report};
    options.observes = [&](const std::string& name) { return facts_.contains(name); };
    options.observe = [&](const LayerOutput& output) {
      const LayerFacts& facts = facts_.at(output.name);
      LayerComparison layer = {
          .name = output.name,
          .stored_type = output.tensor.dtype(),
          .step = facts.step,
          .accumulated = Measure(output.tensor, reference_.Layer(output.name))};
      for (const std::string& source : facts.sources) {
        if (places_.contains(source)) layer.sources.push_back(places_[source]);
      }
      places_[output.name] = result_.layers.size();
      result_.layers.push_back(std::move(layer));
      steps_.push_back(output.step);
      return std::optional<Tensor>();
    };
    analysis_.session.Run(analysis_.inputs, options);

    const std::set<int64_t> all_steps(steps_.begin(), steps_.end());
    for (size_t i = 0; i < steps_.size(); ++i) {
      LayerComparison& layer = result_.layers[i];
      LayerWork work = WorkOfLayer(report.steps, all_steps, steps_[i], facts_[layer.name].nodes);
      layer.nodes = std::move(work.nodes);
      layer.kernels = std::move(work.kernels);
      layer.drifts = !IsWithin(layer.accumulated, layer, result_.layer_bound);
    }
  }

  // The time of a launch that leaves no layer counts towards the next one.
  void AddTimes() {
    const auto launches = Profile(analysis_.session, analysis_.inputs, kTimingRuns);
    int64_t launch = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (; launch <= steps_[i] && launch < std::ssize(launches); ++launch) {
        result_.layers[i].time_ms += launches[launch].duration_ms;
      }
    }
  }

  void MeasureIsolated() {
    Log(LogLevel::kProgress, "comparing layers in isolation");
    RunOptions options;
    options.observes = [&](const std::string& name) { return places_.contains(name); };
    options.observe = [&](const LayerOutput& output) -> std::optional<Tensor> {
      Tensor wanted = reference_.Layer(output.name);
      LayerComparison& layer = result_.layers[places_.at(output.name)];
      layer.isolated = Measure(output.tensor, wanted);
      layer.diverges = !IsWithin(layer.isolated, layer, result_.layer_bound);
      layer.overflows = Overflows(layer, result_.precision);
      if (layer.diverges) reference_.KeepOurs(output.name, output.tensor);
      if (wanted.extents() != output.tensor.extents()) return std::nullopt;
      return wanted;
    };
    const std::vector<Datum> outputs = analysis_.session.Run(analysis_.inputs, options);
    result_.layers_explain_outputs =
        PassWithoutLayers(outputs, reference_.Outputs(analysis_.set), result_);
  }

  // A quantized layer is right if it differs only where a value lies on a rounding boundary. That
  // can be many elements, as in a mean of four, and several steps, if it rounds more than once.
  void ExcuseTies() {
    std::vector<Question> questions;
    for (const LayerComparison& layer : result_.layers) {
      if (layer.diverges && std::isfinite(layer.isolated.rel_l2)) questions.push_back({layer.name});
    }
    if (questions.empty()) return;
    const std::vector<Answer> answers = reference_.Examine(questions, result_.precision);
    for (size_t i = 0; i < answers.size(); ++i) {
      LayerComparison& layer = result_.layers[places_.at(questions[i].tensor)];
      const bool is_one_step = layer.step && layer.isolated.max_abs <= OneStep(*layer.step);
      // Ops such as QLinearAdd round inside, where their ties cannot be seen.
      layer.diverges =
          answers[i].branch
              ? answers[i].unexplained_by_branch * layer.isolated.rel_l2 > result_.layer_bound
              : !is_one_step;
    }
  }

  const Analysis& analysis_;
  Reference& reference_;
  Comparison& result_;
  // Of the tensors that both sides hold.
  std::map<std::string, LayerFacts> facts_;
  // In Comparison::layers.
  std::map<std::string, size_t> places_;
  // For each layer, the step of the run that finishes it.
  std::vector<int64_t> steps_;
};

}  // namespace

bool IsWithin(const Difference& difference, const LayerComparison& layer, double bound) {
  if (difference.rel_l2 <= bound) return true;
  if (!layer.step || difference.max_abs > OneStep(*layer.step)) return false;
  const double flipped = std::pow(difference.error_l2 / OneStep(*layer.step), 2);
  return flipped <=
         std::max(kFlippedElements, kFlippedShare * static_cast<double>(difference.elements));
}

void CompareLayers(const Analysis& analysis, bool with_times) {
  LayerMeasurement(analysis).Run(with_times);
}

}  // namespace onnxcl::cli
