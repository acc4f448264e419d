#include "tools/onnx_run/compare/layers.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/narrow_float.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

constexpr int kTimingRuns = 3;

bool IsWithin(const Difference& difference, std::optional<double> step, double bound) {
  return difference.rel_l2 <= bound || (step && difference.max_abs <= OneStep(*step));
}

// In an fp16 run, a layer that stores float32 can still overflow in its operands. A store may
// saturate instead of giving infinity, so the reference's range counts too.
bool Overflows(const LayerComparison& layer, bool is_fp16_run) {
  const bool is_narrow = IsNarrowFloat(layer.stored_type);
  if (!layer.diverges || !(is_narrow || is_fp16_run)) return false;
  return layer.isolated.overflows > 0 ||
         (is_narrow && layer.isolated.largest_wanted > LargestFinite(layer.stored_type));
}

void AddFeedingNodes(const std::vector<NodeName>& candidates,
                     const std::vector<std::string>& feeding, LayerComparison& layer) {
  std::vector<NodeName> nodes;
  std::set<std::string> seen;
  for (const NodeName& node : candidates) {
    if (std::binary_search(feeding.begin(), feeding.end(), node.name) &&
        seen.insert(node.name).second)
      nodes.push_back(node);
  }
  for (const NodeName& node : layer.nodes) {
    if (!seen.contains(node.name)) nodes.push_back(node);
  }
  layer.nodes = std::move(nodes);
}

// Observes the fused plan as it runs, so that what is compared is what really runs.
class LayerAnalysis {
 public:
  LayerAnalysis(Session& session, const Inputs& inputs, size_t set, Reference& reference,
                Comparison& comparison)
      : session_(session), inputs_(inputs), set_(set), reference_(reference), result_(comparison) {}

  void Run() {
    ListLayers();
    MeasureAccumulated();
    MeasureIsolated();
    AttributeLaunches();
    if (result_.layers.empty()) Note("no intermediate tensor could be compared");
    if (result_.passed() && !first_diverging_) return;
    FindDivergence();
  }

 private:
  struct WatchedLayer {
    size_t reference_index;
    // Index in Comparison::layers, if onnxruntime has the tensor too.
    std::optional<size_t> layer;
  };
  struct Suspect {
    size_t layer;
    Tensor ours;
    Tensor theirs;
  };

  template <typename Observer>
  void Observe(const char* progress, const Observer& observer) {
    Log(LogLevel::kProgress, progress);
    session_.Run(inputs_, {.observe = observer});
  }

  void ListLayers() {
    std::vector<std::string> names;
    std::map<std::string, int> counts;
    Observe("listing layers", [&](const LayerOutput& layer) {
      if (++counts[layer.name] == 1) names.push_back(layer.name);
      return std::optional<Tensor>();
    });
    // A name that comes again is in a loop's body, whose tensors onnxruntime does not give.
    std::erase_if(names, [&](const std::string& name) { return counts[name] > 1; });
    for (size_t i = 0; i < names.size(); ++i) watched_[names[i]] = {i};
    facts_ = reference_.ComputeLayers(set_, names);
  }

  std::optional<Tensor> Wanted(const LayerOutput& layer) const {
    const auto tap = watched_.find(layer.name);
    return tap == watched_.end() ? std::nullopt : reference_.Layer(tap->second.reference_index);
  }

  void MeasureAccumulated() {
    Observe("comparing layers", [&](const LayerOutput& layer) {
      if (const std::optional<Tensor> wanted = Wanted(layer)) {
        WatchedLayer& tap = watched_.at(layer.name);
        tap.layer = result_.layers.size();
        result_.layers.push_back({.name = layer.name,
                                  .nodes = layer.nodes,
                                  .stored_type = layer.tensor.dtype(),
                                  .step = facts_[tap.reference_index].step,
                                  .accumulated = Measure(layer.tensor, *wanted)});
        launch_of_layer_.push_back(layer.step);
      }
      return std::optional<Tensor>();
    });
  }

  void MeasureIsolated() {
    Observe("comparing layers in isolation", [&](const LayerOutput& output) {
      std::optional<Tensor> wanted = Wanted(output);
      if (!wanted || !watched_.at(output.name).layer) return std::optional<Tensor>();
      const Suspect suspect = {*watched_.at(output.name).layer, output.tensor, *wanted};
      LayerComparison& layer = result_.layers[suspect.layer];
      layer.isolated = Measure(output.tensor, *wanted);
      layer.diverges = !IsWithin(layer.isolated, layer.step, result_.layer_bound);
      layer.overflows = Overflows(layer, result_.precision == "fp16");
      if (layer.diverges && !first_diverging_) first_diverging_ = suspect;
      if (!IsWithin(layer.accumulated, layer.step, result_.layer_bound) && !first_drifting_) {
        first_drifting_ = suspect;
      }
      if (wanted->extents() != output.tensor.extents()) wanted.reset();
      return wanted;
    });
  }

  // A launch that leaves no ONNX tensor belongs to the layer that it feeds: its time counts towards
  // the next one, and its nodes are among the suspects of those that depend on them.
  void AttributeLaunches() {
    const std::vector<LaunchReport> launches = Profile(session_, inputs_, kTimingRuns);
    std::vector<NodeName> unobserved;
    int64_t launch = 0;
    for (size_t i = 0; i < result_.layers.size(); ++i) {
      LayerComparison& layer = result_.layers[i];
      for (; launch <= launch_of_layer_[i] && launch < launches.size(); ++launch) {
        layer.time_ms += launches[launch].duration_ms;
        const std::vector<NodeName>& nodes = launches[launch].nodes;
        if (launch < launch_of_layer_[i])
          unobserved.insert(unobserved.end(), nodes.begin(), nodes.end());
      }
      AddFeedingNodes(unobserved, facts_[watched_.at(layer.name).reference_index].nodes, layer);
    }
  }

  void FindDivergence() {
    const std::optional<Suspect>& suspect = first_diverging_ ? first_diverging_ : first_drifting_;
    if (!suspect) return ArbitrateOutput();
    const LayerComparison& layer = result_.layers[suspect->layer];
    Divergence::Kind kind = Divergence::Kind::kAccumulates;
    if (layer.diverges) kind = Divergence::Kind::kDiverges;
    if (layer.overflows) kind = Divergence::Kind::kOverflows;
    result_.divergence = {kind, suspect->layer};
    Arbitrate(layer.name, suspect->ours, suspect->theirs, [&](const Difference& difference) {
      return IsWithin(difference, layer.step, result_.layer_bound);
    });
  }

  // For a difference that no layer shows, as from a host node or under a tight --atol.
  void ArbitrateOutput() {
    const std::vector<Datum> ours = session_.Run(inputs_);
    const std::vector<Datum> theirs = reference_.Outputs(set_);
    for (size_t i = 0; i < ours.size(); ++i) {
      const OutputComparison& output = result_.outputs[i];
      if (ours[i].kind != Datum::Kind::kTensor ||
          !FindMismatch(ours[i], theirs[i], output.tolerance)) {
        continue;
      }
      return Arbitrate(output.name, ours[i].tensor, theirs[i].tensor, [&](const Difference& gap) {
        return gap.rel_l2 <= output.tolerance.rel_l2.value_or(0) ||
               gap.max_abs <= output.tolerance.atol.value_or(0);
      });
    }
  }

  void Arbitrate(const std::string& name, const Tensor& ours, const Tensor& theirs,
                 const std::function<bool(const Difference&)>& is_close) {
    constexpr const char* kSides[2][2] = {{"neither", "onnxruntime"}, {"onnxcl", "both"}};
    Log(LogLevel::kProgress, "consulting ONNX's reference evaluator");
    Arbitration arbitration = {.tensor = name};
    try {
      const Tensor evaluated = reference_.Evaluate(set_, name);
      const Difference our_gap = Measure(ours, evaluated);
      const Difference their_gap = Measure(theirs, evaluated);
      arbitration.supports = kSides[is_close(our_gap)][is_close(their_gap)];
      arbitration.our_rel_l2 = our_gap.rel_l2;
      arbitration.onnxruntime_rel_l2 = their_gap.rel_l2;
    } catch (const Error& error) {
      arbitration.failure = error.what();
    }
    result_.arbitration = arbitration;
  }

  Session& session_;
  const Inputs& inputs_;
  size_t set_;
  Reference& reference_;
  Comparison& result_;

  std::map<std::string, WatchedLayer> watched_;
  std::vector<LayerFacts> facts_;
  std::vector<int64_t> launch_of_layer_;
  // The first layer past the bound in isolation, and in the real run.
  std::optional<Suspect> first_diverging_;
  std::optional<Suspect> first_drifting_;
};

}  // namespace

void CompareLayers(Session& session, const Inputs& inputs, size_t set, Reference& reference,
                   Comparison& comparison) {
  LayerAnalysis(session, inputs, set, reference, comparison).Run();
}

}  // namespace onnxcl::cli
