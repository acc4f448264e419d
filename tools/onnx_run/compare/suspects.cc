#include "tools/onnx_run/compare/suspects.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <queue>

#include "tools/onnx_run/console.h"

namespace onnxcl::cli {
namespace {

// A layer that is right in isolation is still a suspect if error grows this many times in it.
constexpr double kJump = 10;
constexpr int kMostRuns = 20;
constexpr size_t kTracedSuspects = 3;
// Stands for a NaN or another shape, so that errors can be subtracted.
constexpr double kHopeless = 1e3;

bool Jumps(const LayerComparison& layer, const std::vector<LayerComparison>& layers) {
  const auto is_far_closer = [&](size_t source) {
    return layers[source].accumulated.rel_l2 * kJump < layer.accumulated.rel_l2;
  };
  return layer.drifts && std::ranges::all_of(layer.sources, is_far_closer);
}

// Replaces the suspects in the order of the run. What the outputs' error loses with each is that
// suspect's own effect, as those before it are right by then. Halving finds the largest losses.
class Ranking {
 public:
  Ranking(const Analysis& analysis, std::vector<size_t> layers)
      : analysis_(analysis), result_(analysis.comparison), layers_(std::move(layers)) {}

  void Rank() {
    ReplaceAll();
    TraceEffects();
    result_.suspects.clear();
    for (size_t i = 0; i < layers_.size(); ++i) {
      result_.suspects.push_back({layers_[i]});
      if (scores_.contains(i) && scores_.contains(i + 1)) {
        result_.suspects.back().effect = Stretch(i, i + 1).effect;
      }
    }
    std::ranges::stable_sort(result_.suspects, std::ranges::greater(), &Suspect::effect);
  }

  void Confirm() {
    const Score all = With(layers_.size());
    const size_t first = result_.suspects.front().layer;
    const Score alone = first == layers_.front() ? With(1) : RunReplacing(analysis_, {first});
    const double before = With(0).rel_l2;
    result_.substitution =
        Substitution{before, alone.rel_l2, all.rel_l2,
                     !With(0).passed && (Cures(all, before) || Cures(alone, before))};
  }

 private:
  struct Range {
    double effect;
    size_t begin;
    size_t end;

    bool operator<(const Range& other) const { return effect < other.effect; }
  };

  // Replacing a layer also wipes out the error that it merely passes on, which is not its own.
  void ReplaceAll() {
    const std::set<size_t> all(layers_.begin(), layers_.end());
    const auto watch = [&](size_t index, const Tensor&, const Difference& carried) {
      const LayerComparison& layer = result_.layers[index];
      const bool makes_it = Jumps(layer, result_.layers) || layer.isolated.rel_l2 >= carried.rel_l2;
      own_shares_[index] = makes_it ? 1 : layer.isolated.rel_l2 / carried.rel_l2;
    };
    scores_[layers_.size()] = RunReplacing(analysis_, all, all, watch);
  }

  // With the first `count` suspects replaced.
  const Score& With(size_t count) {
    if (!scores_.contains(count)) {
      Log(LogLevel::kProgress, absl::StrCat("ranking ", layers_.size(), " suspects"));
      const auto end = layers_.begin() + static_cast<ptrdiff_t>(count);
      scores_[count] = RunReplacing(analysis_, {layers_.begin(), end});
    }
    return scores_[count];
  }

  // Independent errors add in squares.
  Range Stretch(size_t begin, size_t end) {
    const double before = std::min(With(begin).rel_l2, kHopeless);
    const double after = std::min(With(end).rel_l2, kHopeless);
    double effect = std::sqrt(std::max(before * before - after * after, 0.0));
    if (end == begin + 1) effect *= own_shares_[layers_[begin]];
    return {effect, begin, end};
  }

  void TraceEffects() {
    std::priority_queue<Range> ranges;
    ranges.push(Stretch(0, layers_.size()));
    size_t traced = 0;
    while (!ranges.empty() && traced < kTracedSuspects && std::ssize(scores_) < kMostRuns) {
      const Range range = ranges.top();
      ranges.pop();
      if (range.end == range.begin + 1) {
        ++traced;
        continue;
      }
      if (range.effect == 0) return;
      const size_t middle = (range.begin + range.end) / 2;
      ranges.push(Stretch(range.begin, middle));
      ranges.push(Stretch(middle, range.end));
    }
  }

  const Analysis& analysis_;
  Comparison& result_;
  std::vector<size_t> layers_;
  // By how many of them were replaced.
  std::map<size_t, Score> scores_;
  // By layer.
  std::map<size_t, double> own_shares_;
};

}  // namespace

Score RunReplacing(const Analysis& analysis, const std::set<size_t>& replaced,
                   const std::set<size_t>& watched, const LayerWatcher& watch) {
  std::map<std::string, size_t> places;
  for (const std::set<size_t>* layers : {&replaced, &watched}) {
    for (const size_t layer : *layers) places[analysis.comparison.layers[layer].name] = layer;
  }
  RunOptions options;
  options.observes = [&](const std::string& name) { return places.contains(name); };
  options.observe = [&](const LayerOutput& output) -> std::optional<Tensor> {
    const size_t layer = places.at(output.name);
    Tensor wanted = analysis.reference.Layer(output.name);
    if (watched.contains(layer)) watch(layer, output.tensor, Measure(output.tensor, wanted));
    if (!replaced.contains(layer) || wanted.extents() != output.tensor.extents()) {
      return std::nullopt;
    }
    return wanted;
  };
  return ScoreOutputs(analysis.session.Run(analysis.inputs, options),
                      analysis.reference.Outputs(analysis.set), analysis.comparison);
}

bool Cures(const Score& after, double rel_l2_before) {
  return after.passed || after.rel_l2 * 2 < rel_l2_before;
}

void RankSuspects(const Analysis& analysis) {
  const std::vector<LayerComparison>& layers = analysis.comparison.layers;
  std::vector<size_t> suspects;
  for (size_t i = 0; i < layers.size(); ++i) {
    // Quantized layers jump by design, whenever a step lands the other way.
    const bool jumps = !analysis.reference.is_quantized() && Jumps(layers[i], layers);
    if (layers[i].diverges || jumps) suspects.push_back(i);
  }
  if (suspects.empty()) return;
  Ranking ranking(analysis, std::move(suspects));
  ranking.Rank();
  ranking.Confirm();
}

void RankAllLayers(const Analysis& analysis) {
  Comparison& comparison = analysis.comparison;
  if (comparison.layers.empty()) return;
  std::vector<size_t> all(comparison.layers.size());
  std::iota(all.begin(), all.end(), 0);
  Ranking(analysis, std::move(all)).Rank();
  std::erase_if(comparison.suspects, [](const Suspect& suspect) { return !(suspect.effect > 0); });
  comparison.substitution.reset();
}

}  // namespace onnxcl::cli
