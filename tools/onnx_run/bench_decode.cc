// bench --decode: a prompt, and then one token at a time, with the cache as state.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "runtime/api/model_state.h"
#include "tools/onnx_run/bench.h"
#include "tools/onnx_run/command_line.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {
namespace {

constexpr int kPromptRuns = 3;
// For a model whose table of embeddings is not known; any vocabulary is larger.
constexpr int64_t kSafeVocabulary = 100;

// Of the input's rank, with `count` elements on its last axis unless that has a fixed size.
template <typename Element>
Tensor Row(const ValueInfo& input, int64_t count, const Element& element) {
  Extents extents(input.shape ? input.shape->size() : 2, 1);
  if (!extents.empty()) {
    extents.back() =
        input.shape && input.shape->back().size >= 0 ? input.shape->back().size : count;
  }
  Tensor tensor(input.dtype, extents);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetInt(i, element(i));
  return tensor;
}

// The value of an input that is not state, by its name, for `count` tokens after `past` others.
Tensor InputFor(const ValueInfo& input, int64_t past, int64_t count) {
  const auto has = [&](const char* word) { return absl::StrContains(input.name, word); };
  const auto number = [&](int64_t value) { return Row(input, 1, [=](int64_t) { return value; }); };
  const int64_t total = past + count;
  if (has("mask")) return Row(input, total, [&](int64_t i) { return i < total ? 1 : 0; });
  if (has("position")) return Row(input, count, [&](int64_t i) { return past + i; });
  if (has("use_cache")) return number(past > 0 ? 1 : 0);
  if (has("seqlens")) return number(total - 1);
  if (has("total_seq")) return number(total);
  if (has("past_seq") || has("write_indices")) return number(past);
  if (has("token_type")) return Row(input, count, [](int64_t) { return 0; });
  if (!IsInteger(input.dtype) || !(has("ids") || has("token") || input.index_bound > 0)) {
    Fail(ErrorKind::kInvalidInput, "--decode does not know what to give input '", input.name, "'");
  }
  const int64_t vocabulary = input.index_bound > 0 ? input.index_bound : kSafeVocabulary;
  return Row(input, count, [&](int64_t i) { return (past + i) * 7919 % vocabulary; });
}

class Decoder {
 public:
  explicit Decoder(Session& session) : session_(session), state_(session.model()) {}

  void Reset() {
    state_.Reset();
    past_ = 0;
  }

  // Gives the milliseconds.
  double Step(int64_t count, const RunOptions& options = {}) {
    const std::vector<ValueInfo>& declared = session_.info().inputs;
    std::vector<Datum> inputs(declared.size());
    for (int i = 0; i < declared.size(); ++i) {
      if (std::ranges::count(state_.pairs(), i, &StatePair::input) > 0) continue;
      inputs[i] = InputFor(declared[i], past_, count);
    }
    const Stopwatch stopwatch;
    state_.Run(session_.context(), std::move(inputs), options);
    past_ += count;
    return stopwatch.Milliseconds();
  }

 private:
  Session& session_;
  ModelState state_;
  int64_t past_ = 0;
};

Arguments WithLastLogitsOnly(Arguments arguments) {
  if (!arguments.last_position.empty()) return arguments;
  const ModelInfo info =
      InspectModel({.path = ModelPath(arguments.model)}, arguments.model_options.limits);
  const auto logits = std::ranges::find(info.outputs, "logits", &ValueInfo::name);
  if (logits != info.outputs.end() && logits->shape && logits->shape->size() == 3) {
    arguments.last_position = {logits->name};
  }
  return arguments;
}

Json Measure(Session& session, const Arguments& arguments, RunReport& prompt, RunReport& token) {
  const auto allocations = [&] {
    return session.device() ? session.device()->statistics().allocations : 0;
  };
  Decoder decoder(session);
  double first_run_ms = decoder.Step(arguments.prompt);
  first_run_ms += decoder.Step(1);
  std::vector<double> prompt_ms(kPromptRuns);
  for (double& milliseconds : prompt_ms) {
    decoder.Reset();
    milliseconds = decoder.Step(arguments.prompt);
  }
  decoder.Reset();
  decoder.Step(arguments.prompt, {.profile = arguments.profile, .report = &prompt});
  for (int i = 0; i < arguments.warmup; ++i) decoder.Step(1);
  const int64_t allocations_before = allocations();
  std::vector<double> token_ms(arguments.runs);
  for (double& milliseconds : token_ms) milliseconds = decoder.Step(1);
  const int64_t steady_allocations = allocations() - allocations_before;
  decoder.Step(1, {.profile = arguments.profile, .report = &token});
  return Json::object({{"device", session.device_name()},
                       {"precision", Name(arguments.model_options.precision)},
                       {"prompt_tokens", arguments.prompt},
                       {"runs", arguments.runs},
                       {"first_run_ms", first_run_ms},
                       {"prompt_ms", Percentile(prompt_ms, 0.5)},
                       {"prompt_arena_bytes", prompt.arena_bytes},
                       {"median_ms", Percentile(token_ms, 0.5)},
                       {"p90_ms", Percentile(token_ms, 0.9)},
                       {"steady_allocations", steady_allocations}});
}

std::string WithRate(double milliseconds, int tokens) {
  return absl::StrFormat("%s, %.1f tokens/s", FormatMilliseconds(milliseconds),
                         1000 * tokens / milliseconds);
}

}  // namespace

ExitStatus BenchDecoding(const Arguments& arguments) {
  Session session(WithLastLogitsOnly(arguments));
  RunReport prompt;
  RunReport token;
  Json json =
      Concerning(session.path(), [&] { return Measure(session, arguments, prompt, token); });
  if (arguments.json) {
    json.update(TotalsJson(token, session.device().get()));
    if (arguments.profile) {
      AddProfile(prompt.steps, json["prompt"]);
      AddProfile(token.steps, json);
    }
    PrintJson(json);
    return kSuccess;
  }
  if (arguments.profile) {
    Print("the prompt:");
    PrintProfile(prompt.steps);
    Print("a token:");
    PrintProfile(token.steps);
  }
  Print("device: ", session.device_name(), ", ", Name(arguments.model_options.precision));
  Print("first prompt and token, with compiling: ", FormatMilliseconds(json["first_run_ms"]));
  PrintTotals(token);
  Print("prompt of ", arguments.prompt, ": ", WithRate(json["prompt_ms"], arguments.prompt));
  Print("token: ", WithRate(json["median_ms"], 1), " (p90 ", FormatMilliseconds(json["p90_ms"]),
        ", ", arguments.runs, " tokens)");
  return kSuccess;
}

}  // namespace onnxcl::cli
