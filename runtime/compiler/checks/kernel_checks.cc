#include "runtime/compiler/checks/kernel_checks.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "ops/cl/targets/features.h"
#include "runtime/base/error.h"
#include "runtime/compiler/checks/failures.h"
#include "runtime/compiler/device_plan.h"

namespace onnxcl::compiler {
namespace {

using planner::Choice;

// The tuned choice, the default, and then one candidate of each other variant, plainest first.
std::vector<Choice> ChoicesInTurn(const planner::Decision& decision, std::optional<Choice> tuned) {
  std::vector<Choice> choices = {decision.preferred};
  for (const Choice& candidate : decision.candidates()) {
    if (std::ranges::count(choices, candidate.variant, &Choice::variant) == 0) {
      choices.push_back(candidate);
    }
  }
  if (tuned && *tuned != decision.preferred) choices.insert(choices.begin(), *tuned);
  return choices;
}

// What one graph has given up so far.
class Retreat {
 public:
  Retreat(const ocl::DeviceInfo& device, std::set<std::string> dropped)
      : device_(device), dropped_(std::move(dropped)) {}

  ops::PlanOptions Restrict(ops::PlanOptions options) {
    options.probe = [this](const std::string& feature) { return !dropped_.contains(feature); };
    // A chooser ties the plan to classes of sizes, so there is none unless it is needed.
    if (nodes_.empty()) return options;
    options.chooser = [this, tuned = options.chooser](const planner::Decision& decision) {
      std::optional<Choice> choice = tuned ? tuned(decision) : std::nullopt;
      const auto node = decision.node != nullptr ? nodes_.find(decision.node) : nodes_.end();
      if (node == nodes_.end()) return choice;
      const std::vector<Choice> choices = ChoicesInTurn(decision, choice);
      node->second.has_more |= node->second.turn + 1 < choices.size();
      return std::optional(choices[std::min(node->second.turn, choices.size() - 1)]);
    };
    return options;
  }

  // Throws if a failure leaves no way out.
  void From(Span<Failure> failures, const PlanInSteps& planned) {
    // Dropping a feature changes many steps, so the other failures may go with it.
    for (const Failure& failure : failures) {
      if (DropFeature(failure.step->features, failure)) return;
    }
    for (const Failure& failure : failures) {
      if (!failure.may_be_passing && TryNextChoice(failure)) continue;
      // What is asked before the first step, such as a dialect, holds for all of them.
      if (!failure.may_be_passing && DropFeature(planned.steps.front().features, failure)) return;
      const auto first = first_failures_.find(&failure.step->site.node);
      const std::string last = Describe(failure);
      const bool has_retreated =
          first != first_failures_.end() && !failure.step->site.node.is_view();
      Fail(ErrorKind::kDevice, has_retreated ? first->second : last,
           failure.may_be_passing ? "" : "; no plainer kernel works there");
    }
  }

  const std::set<std::string>& dropped() const { return dropped_; }
  // One for each dropped feature, and for each kind of step that was replaced.
  const std::map<std::string, std::string>& warnings() const { return warnings_; }

 private:
  struct Turn {
    size_t turn = 0;
    bool has_more = true;
  };

  std::string Describe(const Failure& failure) const {
    return absl::StrCat("on ", device_.name, " with driver ", device_.driver_version, ", kernel ",
                        failure.step->Describe(), " ", failure.reason);
  }

  // The most specialised one.
  bool DropFeature(const std::set<std::string>& asked, const Failure& failure) {
    const std::vector<ops::Feature>& all = ops::Features();
    const auto feature = std::find_if(all.rbegin(), all.rend(), [&](const ops::Feature& f) {
      return asked.contains(f.name) && f.is_advertised(device_);
    });
    if (feature == all.rend()) return false;
    dropped_.insert(feature->name);
    first_failures_.try_emplace(&failure.step->site.node, Describe(failure));
    warnings_[feature->name] = absl::StrCat("not using ", feature->name, ": ", Describe(failure));
    return true;
  }

  bool TryNextChoice(const Failure& failure) {
    const Step& step = *failure.step;
    if (step.site.node.is_view()) return false;
    bool has_moved = false;
    for (const planner::Site* site : step.Sites()) {
      Turn& node = nodes_[&site->node];
      if (!std::exchange(node.has_more, false)) continue;
      ++node.turn;
      has_moved = true;
    }
    first_failures_.try_emplace(&step.site.node, Describe(failure));
    warnings_.try_emplace(step.launches.back()->variant,
                          "using a plainer kernel: " + Describe(failure));
    return has_moved;
  }

  const ocl::DeviceInfo& device_;
  std::set<std::string> dropped_;
  std::map<const ir::Node*, Turn> nodes_;
  std::map<const ir::Node*, std::string> first_failures_;
  std::map<std::string, std::string> warnings_;
};

}  // namespace

std::shared_ptr<const planner::Plan> KernelChecks::Plan(ir::Graph& graph, ops::PlanOptions options,
                                                        const std::function<void()>& checkpoint,
                                                        Depth depth) {
  std::unique_lock lock(mutex_);
  Retreat retreat(options.device, dropped_features_);
  lock.unlock();
  const bool runs = depth == Depth::kRunKernels;
  while (true) {
    const PlanInSteps planned(graph, retreat.Restrict(options));
    std::vector<Failure> failures = RememberedFailures(device_, planned);
    if (failures.empty() && (runs || KernelsLimitGroupSize(device_))) {
      failures = BuildFailures(device_, planned, checkpoint);
    }
    if (failures.empty() && NarrowGroups(device_, *planned.plan, options)) continue;
    if (failures.empty() && runs) {
      failures = CheckFailures(device_, planned, options.model.precision, checkpoint);
    }
    if (!failures.empty()) {
      retreat.From(failures, planned);
      continue;
    }
    for (const auto& [subject, text] : retreat.warnings()) device_.Log(LogLevel::kWarning, text);
    lock.lock();
    dropped_features_.insert(retreat.dropped().begin(), retreat.dropped().end());
    return planned.plan;
  }
}

bool KernelChecks::Allows(const std::string& feature) const {
  const std::lock_guard lock(mutex_);
  return !dropped_features_.contains(feature);
}

}  // namespace onnxcl::compiler
