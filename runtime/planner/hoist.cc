#include "runtime/planner/hoist.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"

namespace onnxcl::planner {
namespace {

bool IsStaticWithOneResult(const Launch& launch) {
  const auto& arguments = launch.arguments;
  return IsStatic(launch.groups) &&
         std::all_of(arguments.begin(), arguments.end(),
                     [](const Argument& argument) { return argument.value.is_constant(); }) &&
         std::count_if(arguments.begin(), arguments.end(),
                       [](const Argument& argument) { return argument.written; }) == 1;
}

// A launch varies if it names a storage that does; a storage varies if a launch that writes it
// does.
std::vector<bool> FindVaryingLaunches(const Plan& plan) {
  std::vector<std::vector<int>> users(plan.storages.size());
  std::vector<int> pending;
  for (int i = 0; i < plan.launches.size(); ++i) {
    bool varies = plan.launches[i].every_run || !IsStaticWithOneResult(plan.launches[i]);
    for (const Argument& argument : plan.launches[i].arguments) {
      if (argument.storage < 0) continue;
      users[argument.storage].push_back(i);
      const Storage& storage = plan.storages[argument.storage];
      varies |= !storage.bytes.is_constant() || (storage.kind != Storage::Kind::kTemporary &&
                                                 storage.kind != Storage::Kind::kUploaded);
    }
    if (varies) pending.push_back(i);
  }
  std::vector<bool> varying(plan.launches.size());
  while (!pending.empty()) {
    const int launch = pending.back();
    pending.pop_back();
    if (varying[launch]) continue;
    varying[launch] = true;
    for (const Argument& argument : plan.launches[launch].arguments) {
      if (!argument.written) continue;
      std::vector<int>& affected = users[argument.storage];
      pending.insert(pending.end(), affected.begin(), affected.end());
      affected.clear();
    }
  }
  return varying;
}

void KeyResult(const Launch& launch, std::string recipe, std::vector<Storage>& storages) {
  Storage* result = nullptr;
  for (const Dim groups : launch.groups) absl::StrAppend(&recipe, " ", groups.actual());
  for (const Argument& argument : launch.arguments) {
    absl::StrAppend(&recipe, " ", argument.value.actual(), ",", argument.bits);
    if (argument.storage < 0) continue;
    Storage& storage = storages[argument.storage];
    absl::StrAppend(&recipe, ",", storage.key, ",", storage.bytes.actual());
    if (argument.written) result = &storage;
  }
  result->kind = Storage::Kind::kPrepared;
  result->key = Digest(recipe);
}

}  // namespace

void HoistConstantLaunches(Plan& plan) {
  const std::vector<bool> varying = FindVaryingLaunches(plan);
  std::unordered_map<const ocl::ProgramSource*, std::string> program_digests;
  std::vector<Launch> kept;
  std::vector<int> new_position(plan.launches.size(), -1);
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    Launch& launch = plan.launches[i];
    if (varying[i]) {
      new_position[i] = static_cast<int>(kept.size());
      kept.push_back(std::move(launch));
      continue;
    }
    std::string& digest = program_digests[launch.program.get()];
    if (digest.empty()) digest = Digest(launch.program->text);
    KeyResult(launch, digest, plan.storages);
    plan.preparation.push_back(std::move(launch));
  }
  plan.launches = std::move(kept);
  for (Watchpoint& watchpoint : plan.watchpoints)
    watchpoint.after_launch = new_position[watchpoint.after_launch];
  std::erase_if(plan.watchpoints,
                [](const Watchpoint& watchpoint) { return watchpoint.after_launch < 0; });
}

}  // namespace onnxcl::planner
