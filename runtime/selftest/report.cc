#include "runtime/selftest/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ops/cl/targets/features.h"
#include "runtime/base/atomic_file.h"
#include "runtime/base/error.h"
#include "runtime/cl/recording.h"
#include "runtime/executor/launch_probes.h"
#include "runtime/frames/converter.h"
#include "runtime/selftest/timings.h"

namespace onnxcl::selftest {
namespace {

using Json = nlohmann::ordered_json;

// A compiler's log names its files, which may be in the user's own folder.
std::string WithoutPaths(const std::string& message) {
  std::vector<std::string> words = absl::StrSplit(message, ' ');
  for (std::string& word : words) {
    if (std::ranges::count(word, '/') > 1) word = "(a path)";
  }
  return absl::StrJoin(words, " ");
}

Json Described(const ocl::Device& device) {
  const ocl::DeviceInfo& info = device.info();
  return {{"name", info.name},
          {"vendor", info.vendor},
          {"family", ops::IdentifyTarget(info, "").family_name},
          {"compute_units", info.compute_units},
          {"clock_mhz", info.clock_mhz},
          {"max_work_group_size", info.max_work_group_size},
          {"local_memory_bytes", info.local_memory_bytes},
          {"global_memory_bytes", info.global_memory_bytes},
          {"max_allocation_bytes", info.max_allocation_bytes},
          {"max_parameter_bytes", info.max_parameter_bytes},
          {"unified_memory", info.unified_memory},
          {"max_image_width", info.max_image_width},
          {"max_image_texels", info.max_image_texels},
          {"image_pitch_alignment", info.image_pitch_alignment},
          {"slice_ms", device.pacing().slice_ms}};
}

Json DescribedDriver(const ocl::DeviceInfo& info) {
  return {{"version", info.driver_version},
          {"device_version", info.version},
          {"platform", info.platform},
          {"platform_version", info.platform_version},
          {"extensions", info.extensions}};
}

// What `make` gives, or else its failure.
template <typename Make>
Json Attempt(const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return {{"failure", WithoutPaths(error.what())}};
  }
}

Json Verdict(std::optional<bool> works) { return !works ? "absent" : *works ? "works" : "fails"; }

Json Probes(const ocl::Device& device) {
  const auto recording = [&] {
    if (!ocl::Recording::IsOffered(device.info())) return Verdict(std::nullopt);
    return Verdict(executor::RecordingWorks(device));
  };
  const auto conversion = [&] {
    executor::Stream stream(device);
    frames::Converter(device, stream).Prepare();
    return Verdict(true);
  };
  return {{"frame_conversion", Attempt(conversion)},
          {"hardware_buffer_import", Attempt([&] { return Verdict(frames::ProbeImport(device)); })},
          {"recorded_queues", Attempt(recording)},
          {"slices",
           device.pacing().slice_ms > 0 ? Verdict(executor::SlicesWork(device)) : Json("untried")}};
}

Json FeatureVerdicts(const ocl::DeviceInfo& device, const std::vector<CaseResult>& cases) {
  Json verdicts = Json::object();
  for (const ops::Feature& feature : ops::Features()) {
    if (!feature.is_advertised(device)) continue;
    const char* verdict = "untried";
    for (const CaseResult& result : cases) {
      if (!result.features.contains(feature.name)) continue;
      verdict = result.failure.empty() ? "works" : "fails";
      if (!result.failure.empty()) break;
    }
    verdicts[feature.name] = verdict;
  }
  return verdicts;
}

Json SelfTestResults(const std::vector<CaseResult>& cases) {
  Json listed = Json::array();
  int64_t failed = 0;
  for (const CaseResult& result : cases) {
    listed.push_back({{"name", result.name}, {"kernels", result.kernels}, {"error", result.error}});
    if (result.failure.empty()) continue;
    listed.back()["failure"] = WithoutPaths(result.failure);
    ++failed;
  }
  return {{"passed", std::ssize(cases) - failed}, {"failed", failed}, {"cases", listed}};
}

Json Described(const Ceilings& ceilings) {
  Json described = {{"fp32_gflops", ceilings.fp32_gflops},
                    {"gigabytes_per_second", ceilings.gigabytes_per_second},
                    {"launch_microseconds", ceilings.launch_microseconds}};
  if (ceilings.fp16_gflops) described["fp16_gflops"] = *ceilings.fp16_gflops;
  return described;
}

Json Timed(const ocl::Device& device, const Problem& problem, const Ceilings& ceilings) {
  const Timing timing = Time(device, problem);
  const double gflops = timing.flops / timing.ms * 1e-6;
  const double gigabytes = timing.bytes_moved / timing.ms * 1e-6;
  const double most_gflops = problem.precision == Precision::kFp16Fast
                                 ? ceilings.fp16_gflops.value_or(ceilings.fp32_gflops)
                                 : ceilings.fp32_gflops;
  return {{"kernels", timing.kernels},
          {"ms", timing.ms},
          {"gflops", gflops},
          {"gigabytes_per_second", gigabytes},
          {"share_of_ceiling",
           std::max(gflops / most_gflops, gigabytes / ceilings.gigabytes_per_second)}};
}

}  // namespace

void WriteReport(const std::shared_ptr<ocl::Device>& device, const ReportOptions& options) {
  Json report = {{"format", "onnxcl device report"},
                 {"version", 1},
                 {"complete", false},
                 {"library_version", options.library_version},
                 {"device", Described(*device)},
                 {"driver", DescribedDriver(device->info())}};
  const auto save = [&] {
    WriteFileAtomically(options.path,
                        report.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
  };
  save();
  Ceilings ceilings;
  report["ceilings"] = Attempt([&] { return Described(ceilings = MeasureCeilings(*device)); });
  save();

  std::vector<Problem> timed = TimedProblems();
  const std::vector<std::string>& filters = options.self_test.filters;
  std::erase_if(timed, [&](const Problem& problem) {
    const auto matches = [&](const auto& text) { return absl::StrContains(problem.name, text); };
    return !filters.empty() && std::ranges::none_of(filters, matches);
  });
  SelfTestOptions self_test = options.self_test;
  self_test.progress = [&](int64_t done, int64_t total) {
    options.self_test.progress(done, total + std::ssize(timed));
  };
  std::vector<CaseResult> cases;
  SelfTest(device, self_test, [&](const CaseResult& result) {
    cases.push_back(result);
    options.see_case(result);
  });
  std::ranges::sort(cases, {}, &CaseResult::name);
  report["selftest"] = SelfTestResults(cases);
  report["features"] = FeatureVerdicts(device->info(), cases);
  save();

  report["timings"] = Json::object();
  int64_t done = std::ssize(cases);
  for (const Problem& problem : timed) {
    report["timings"][problem.name] = Attempt([&] { return Timed(*device, problem, ceilings); });
    self_test.progress(++done, std::ssize(cases));
  }
  save();
  report["probes"] = Probes(*device);
  report["complete"] = true;
  save();
}

}  // namespace onnxcl::selftest
