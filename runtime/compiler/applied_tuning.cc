#include "runtime/compiler/applied_tuning.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/compiler/device_plan.h"

namespace onnxcl::compiler {

AppliedTuning::AppliedTuning(const ocl::Device& device, const ModelOptions& options)
    : device_(device), named_file_(options.tuning_file) {
  std::optional<TuningFile> file = LoadTuningFile(device, options);
  const std::string name = SectionName(device.info(), options);
  choices_ = std::make_shared<TunedChoices>(file ? std::move((*file)[name]) : TunedChoices());
  is_settled_ = named_file_.empty() || choices_->empty();
  if (!file || named_file_.empty() || !choices_->empty()) return;
  std::vector<std::string> others;
  for (const auto& [other, choices] : *file) {
    if (!choices.empty()) others.push_back(absl::StrCat("'", other, "'"));
  }
  device.Log(
      LogLevel::kWarning,
      absl::StrCat("the tuning file ", named_file_, " has no effect: it has no results for '", name,
                   others.empty() ? "'" : "', only for ", absl::StrJoin(others, ", ")));
}

void AppliedTuning::Reload(const ModelOptions& options) {
  auto choices = std::make_shared<TunedChoices>(LoadTunedChoices(device_, options));
  const std::lock_guard lock(mutex_);
  choices_ = std::move(choices);
}

std::shared_ptr<const planner::Plan> AppliedTuning::Plan(const Planning& planning) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const TunedChoices> choices = choices_;
  lock.unlock();
  if (choices->empty()) return planning({});
  std::vector<planner::Choice> answers;
  auto plan = planning([&](const planner::Decision& decision) -> std::optional<planner::Choice> {
    const TunedChoice* tuned = FindTunedChoice(*choices, decision.key);
    if (tuned == nullptr) return std::nullopt;
    return answers.emplace_back(tuned->choice);
  });
  lock.lock();
  has_planned_ = true;
  has_matched_ |= !answers.empty();
  is_settled_ = is_settled_ || std::ranges::any_of(answers, [&](const planner::Choice& choice) {
                  return Uses(*plan, choice);
                });
  return plan;
}

void AppliedTuning::WarnIfUnused() {
  std::unique_lock lock(mutex_);
  if (!has_planned_ || std::exchange(is_settled_, true)) return;
  const char* cause =
      has_matched_ ? "its choices for this model are overruled, or cannot be used here"
                   : "none of its results is for this model at these sizes and this precision";
  lock.unlock();
  device_.Log(LogLevel::kWarning,
              absl::StrCat("the tuning file ", named_file_, " has no effect: ", cause));
}

}  // namespace onnxcl::compiler
