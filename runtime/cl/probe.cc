#include "runtime/cl/probe.h"

#include "runtime/base/digest.h"
#include "runtime/cl/program_cache.h"
#include "runtime/cl/signals.h"

namespace onnxcl::ocl {

bool PassesProbe(const Device& device, const std::string& subject, const ProgramSource& source,
                 const std::function<bool()>& test) {
  return PassesProbe(device, subject, device.programs().KeyOf(source), test);
}

bool PassesProbe(const Device& device, const std::string& subject, const std::string& program_key,
                 const std::function<bool()>& test) {
  Verdicts& verdicts = device.programs().verdicts();
  const std::string key = Digest("probe 1\n" + subject + "\n" + program_key);
  if (verdicts.Has(key, Verdict::kFails) || verdicts.Has(key, Verdict::kCrashes)) return false;
  if (verdicts.Has(key, Verdict::kWorks)) return true;
  const KeptSignalHandlers handlers;
  const CrashNote note(verdicts.PathOf(key, Verdict::kCrashes), CrashNote::Blames::kAnyThread);
  const bool passes = test();
  verdicts.Add(key, passes ? Verdict::kWorks : Verdict::kFails);
  return passes;
}

}  // namespace onnxcl::ocl
