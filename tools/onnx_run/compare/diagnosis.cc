#include "tools/onnx_run/compare/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "tools/onnx_run/compare/suspects.h"
#include "tools/onnx_run/console.h"

namespace onnxcl::cli {
namespace {

// Rounding explains an error if a like disturbance makes at least this share of it.
constexpr double kLeastRounding = 1.0 / 8;
// A branch explains it if no more than this share lies in other elements.
constexpr double kMostUnexplained = 0.1;

bool IsExplainedByBranch(const Answer& answer) {
  return answer.branch && answer.branch->elements > 0 &&
         answer.unexplained_by_branch <= kMostUnexplained;
}

bool Draws(const NodeName& node) {
  return node.op_type.starts_with("Random") || node.op_type == "Bernoulli" ||
         node.op_type == "Multinomial" || node.op_type == "Dropout";
}

class Diagnostician {
 public:
  explicit Diagnostician(const Analysis& analysis)
      : analysis_(analysis), reference_(analysis.reference), result_(analysis.comparison) {}

  Diagnosis Run() {
    const std::optional<size_t> overflow = result_.FirstLayer(&LayerComparison::overflows);
    const auto is_not_finite = [](const OutputComparison& x) { return x.difference.overflows > 0; };
    // No substitution helps a layer whose type cannot hold the reference's value.
    if (overflow && std::ranges::any_of(result_.outputs, is_not_finite)) {
      return {Cause::kOverflow, overflow};
    }
    RankSuspects(analysis_);
    // In a quantized model a wrong layer is a failure by itself, however much noise hides it.
    const bool is_located =
        !result_.suspects.empty() && (result_.substitution->confirms || reference_.is_quantized());
    if (overflow && (!is_located || result_.layers[result_.suspects[0].layer].overflows)) {
      return {Cause::kOverflow, overflow};
    }
    if (is_located) return Classify();
    if (result_.edits.free_draws > 0) return {Cause::kRandomDraws};
    if (result_.is_narrow() || result_.layers_explain_outputs) {
      RankAllLayers(analysis_);
      return {RoundingCause(Cause::kAmplifiesRounding)};
    }
    ArbitrateOutput();
    const std::string side = result_.arbitration ? result_.arbitration->supports : "";
    return {side == "onnxcl" || side == "onnxruntime" ? SideAtFault() : Cause::kUnknown};
  }

 private:
  // In a narrow precision, whatever rounding does is cured by float32.
  Cause RoundingCause(Cause in_float32) const {
    return result_.is_narrow() ? Cause::kLostPrecision : in_float32;
  }

  Cause SideAtFault() const {
    if (result_.arbitration->supports == "onnxcl") return Cause::kReferenceFault;
    return result_.reference_is_another_model ? Cause::kModelsDiffer : Cause::kOurFault;
  }

  // Of the first suspect, unless another one is a fault, or is the branch that makes it matter.
  Diagnosis Classify() {
    const size_t first = result_.suspects[0].layer;
    if (result_.edits.free_draws > 0 && std::ranges::any_of(result_.layers[first].nodes, Draws)) {
      return {Cause::kRandomDraws, first};
    }
    const std::vector<size_t> examined = LayersToExamine();
    const std::vector<Answer> answers =
        reference_.Examine(QuestionsAbout(examined), result_.precision);
    for (size_t i = 0; i < examined.size(); ++i) {
      const LayerComparison& layer = result_.layers[examined[i]];
      // A layer that cannot be examined is presumed wrong only if it leads in float32.
      const bool is_rounding =
          answers[i].examined ? IsRounding(answers[i]) : i > 0 || result_.is_narrow();
      if (!layer.diverges || is_rounding || (i > 0 && !Matters(examined[i]))) continue;
      if (i > 0) PutFirst(examined[i], RunReplacing(analysis_, {examined[i]}));
      Arbitrate(layer.name, reference_.Ours(layer.name), reference_.Layer(layer.name),
                [&](const Difference& gap) { return IsWithin(gap, layer, result_.layer_bound); });
      return {SideAtFault(), examined[i]};
    }
    for (size_t i = 0; i < examined.size(); ++i) {
      if (!IsExplainedByBranch(answers[i])) continue;
      if (i > 0) {
        const Score alone = RunReplacing(analysis_, {examined[i]});
        if (!Cures(alone, result_.substitution->none)) continue;
        PutFirst(examined[i], alone);
      }
      return {RoundingCause(Cause::kBranchesOnNoise), examined[i], answers[i].branch};
    }
    return {RoundingCause(Cause::kAmplifiesRounding), first};
  }

  bool IsRounding(const Answer& answer) const {
    if (IsExplainedByBranch(answer)) return true;
    // Rounding moves a quantized layer by whole steps, but only in the elements that lie on a tie.
    if (answer.branch && reference_.is_quantized() && !result_.is_narrow()) return false;
    return answer.rounding >= kLeastRounding;
  }

  bool Matters(size_t layer) const {
    const auto suspect = std::ranges::find(result_.suspects, layer, &Suspect::layer);
    return suspect != result_.suspects.end() && suspect->effect > result_.layer_bound;
  }

  // The first suspect, the others that matter, and its readers: noise that is all of one layer may
  // decide a branch in the next.
  std::vector<size_t> LayersToExamine() const {
    const size_t first = result_.suspects[0].layer;
    std::vector<size_t> examined = {first};
    for (const Suspect& suspect : result_.suspects) {
      if (suspect.layer != first && Matters(suspect.layer)) examined.push_back(suspect.layer);
    }
    for (size_t i = first + 1; i < result_.layers.size(); ++i) {
      const LayerComparison& reader = result_.layers[i];
      if (reader.drifts && !Matters(i) && std::ranges::count(reader.sources, first) > 0) {
        examined.push_back(i);
      }
    }
    return examined;
  }

  // `alone` is the run with only that layer replaced.
  void PutFirst(size_t layer, const Score& alone) {
    std::vector<Suspect>& suspects = result_.suspects;
    const auto found = std::ranges::find(suspects, layer, &Suspect::layer);
    if (found == suspects.end()) {
      suspects.insert(suspects.begin(), {layer});
    } else {
      std::rotate(suspects.begin(), found, found + 1);
    }
    result_.substitution->first_suspect = alone.rel_l2;
  }

  // A layer that is wrong in isolation is examined so. The others are examined as they come out
  // once the suspects before them all are replaced, with the errors that their inputs then have.
  std::vector<Question> QuestionsAbout(const std::vector<size_t>& examined) {
    std::set<size_t> replaced;
    for (const Suspect& suspect : result_.suspects) {
      if (suspect.layer < std::ranges::min(examined)) replaced.insert(suspect.layer);
    }
    const auto in_isolation = [&](size_t index) { return result_.layers[index].diverges; };
    std::set<size_t> watched;
    for (const size_t index : examined) {
      if (in_isolation(index)) continue;
      watched.insert(index);
      watched.insert(result_.layers[index].sources.begin(), result_.layers[index].sources.end());
    }
    std::map<size_t, double> errors;
    const auto watch = [&](size_t index, const Tensor& ours, const Difference& difference) {
      if (!replaced.contains(index) && std::isfinite(difference.max_abs)) {
        errors[index] = difference.max_abs;
      }
      if (std::ranges::count(examined, index) > 0 && !in_isolation(index)) {
        reference_.KeepOurs(result_.layers[index].name, ours);
      }
    };
    if (!watched.empty()) RunReplacing(analysis_, replaced, watched, watch);
    std::vector<Question> questions;
    for (const size_t index : examined) {
      questions.push_back({result_.layers[index].name});
      if (in_isolation(index)) continue;
      for (const size_t source : result_.layers[index].sources) {
        questions.back().input_errors[result_.layers[source].name] = errors[source];
      }
    }
    return questions;
  }

  // For a difference that no layer shows, as from a host node or a loop.
  void ArbitrateOutput() {
    const std::vector<Datum> ours = analysis_.session.Run(analysis_.inputs);
    const std::vector<Datum> theirs = reference_.Outputs(analysis_.set);
    for (size_t i = 0; i < ours.size(); ++i) {
      const Tolerance& tolerance = result_.outputs[i].tolerance_without_layers;
      if (ours[i].kind != Datum::Kind::kTensor || !FindMismatch(ours[i], theirs[i], tolerance)) {
        continue;
      }
      const auto is_close = [&](const Difference& gap) {
        return gap.rel_l2 <= tolerance.rel_l2.value_or(0) ||
               gap.max_abs <= tolerance.atol.value_or(0);
      };
      return Arbitrate(result_.outputs[i].name, ours[i].tensor, theirs[i].tensor, is_close);
    }
  }

  void Arbitrate(const std::string& name, const Tensor& ours, const Tensor& theirs,
                 const std::function<bool(const Difference&)>& is_close) {
    constexpr const char* kSides[2][2] = {{"neither", "onnxruntime"}, {"onnxcl", "both"}};
    Log(LogLevel::kProgress, "consulting ONNX's reference evaluator");
    Arbitration arbitration = {.tensor = name};
    try {
      const Tensor evaluated = reference_.Evaluate(name);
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

  const Analysis& analysis_;
  Reference& reference_;
  Comparison& result_;
};

}  // namespace

void Diagnose(const Analysis& analysis) {
  analysis.comparison.diagnosis = Diagnostician(analysis).Run();
}

}  // namespace onnxcl::cli
