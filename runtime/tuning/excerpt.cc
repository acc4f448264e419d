#include "runtime/tuning/excerpt.h"

#include <algorithm>
#include <set>

#include "runtime/base/error.h"
#include "runtime/executor/plan_runner.h"

namespace onnxcl::tuning {
namespace {

using planner::Argument;
using planner::Launch;
using planner::Plan;
using planner::Storage;
using planner::Watchpoint;

Span<Launch> Launches(const Plan& plan, LaunchRange range) {
  return Span<Launch>(plan.launches).subspan(range.begin, range.end - range.begin);
}

std::set<int> Storages(Span<Launch> launches, bool written) {
  std::set<int> storages;
  for (const Launch& launch : launches) {
    for (const Argument& argument : launch.arguments) {
      if (argument.storage >= 0 && argument.written == written) storages.insert(argument.storage);
    }
  }
  return storages;
}

// The storages that the range reads and earlier launches write.
std::set<int> Inherited(const Plan& plan, LaunchRange range) {
  const std::set<int> earlier = Storages(Launches(plan, {0, range.begin}), true);
  std::set<int> storages = Storages(Launches(plan, range), false);
  std::erase_if(storages, [&](int storage) { return !earlier.contains(storage); });
  return storages;
}

// Empty if no node lies in the storage.
std::string NameOf(const Plan& plan, int storage) {
  const auto watchpoint = std::ranges::find(plan.watchpoints, storage,
                                            [](const Watchpoint& t) { return t.operand.storage; });
  return watchpoint == plan.watchpoints.end() ? "" : watchpoint->name;
}

// The plan's inputs become uploads, and its outputs temporaries.
Plan Closed(Plan plan, Span<Tensor> inputs) {
  for (Storage& storage : plan.storages) {
    if (storage.kind == Storage::Kind::kOutput) storage.kind = Storage::Kind::kTemporary;
    if (storage.kind != Storage::Kind::kInput) continue;
    storage.kind = Storage::Kind::kUploaded;
    storage.tensor = inputs[storage.index];
  }
  plan.inputs.clear();
  plan.outputs.clear();
  return plan;
}

void AddOutput(Plan& plan, int index, DType dtype) {
  Storage& storage = plan.storages[index];
  storage.kind = Storage::Kind::kOutput;
  storage.index = static_cast<int>(plan.outputs.size());
  plan.outputs.push_back({dtype, {storage.bytes.actual() * 8 / Bits(dtype)}});
}

void DropUnneededPreparation(Plan& plan) {
  std::set<int> needed = Storages(plan.launches, false);
  std::vector<Launch> kept;
  for (auto launch = plan.preparation.rbegin(); launch != plan.preparation.rend(); ++launch) {
    const Span<Launch> one(&*launch, 1);
    if (std::ranges::none_of(Storages(one, true), [&](int s) { return needed.contains(s); })) {
      continue;
    }
    needed.merge(Storages(one, false));
    kept.push_back(*launch);
  }
  plan.preparation.assign(kept.rbegin(), kept.rend());
}

void DropUnusedStorages(Plan& plan) {
  std::vector<Storage> kept;
  std::map<int, int> numbers;
  for (auto* launches : {&plan.preparation, &plan.launches}) {
    for (Launch& launch : *launches) {
      for (Argument& argument : launch.arguments) {
        if (argument.storage < 0) continue;
        const auto [number, is_new] = numbers.try_emplace(argument.storage, kept.size());
        if (is_new) kept.push_back(plan.storages[argument.storage]);
        argument.storage = number->second;
      }
    }
  }
  plan.storages = std::move(kept);
  plan.watchpoints.clear();
}

}  // namespace

LaunchRange LaunchesOf(const Plan& plan, const std::string& node) {
  const auto watchpoint = std::ranges::find(plan.watchpoints, node, &Watchpoint::name);
  if (watchpoint == plan.watchpoints.end()) return {};
  int begin = watchpoint->after_launch;
  while (begin > 0 && plan.launches[begin - 1].node == plan.launches[begin].node) --begin;
  return {begin, watchpoint->after_launch + 1};
}

Captures Capture(const ocl::Device& device, const Plan& plan, Span<Tensor> inputs,
                 Span<std::string> nodes) {
  std::set<int> storages;
  for (const std::string& node : nodes) storages.merge(Inherited(plan, LaunchesOf(plan, node)));
  auto revealing = std::make_shared<Plan>(Closed(plan, inputs));
  for (const int storage : storages) AddOutput(*revealing, storage, DType::kUInt8);
  const std::vector<Tensor> contents =
      executor::PlanRunner(device, revealing, {}, {.guard = false}).Run();
  Captures captures;
  for (const int storage : storages) {
    captures[NameOf(plan, storage)] = contents[revealing->storages[storage].index];
  }
  captures.erase("");
  return captures;
}

Excerpt MakeExcerpt(const Plan& plan, const std::string& node, Span<Tensor> inputs,
                    const Captures& captures) {
  const LaunchRange range = LaunchesOf(plan, node);
  ONNXCL_ASSERT(range.end > range.begin);
  const planner::Operand& result =
      std::ranges::find(plan.watchpoints, node, &Watchpoint::name)->operand;
  const std::set<int> inherited = Inherited(plan, range);
  const bool stands_alone = std::ranges::all_of(inherited, [&](int storage) {
    return storage != result.storage && captures.contains(NameOf(plan, storage));
  });

  auto excerpt = std::make_shared<Plan>(Closed(plan, inputs));
  const Span<Launch> launches = Launches(plan, {stands_alone ? range.begin : 0, range.end});
  excerpt->launches.assign(launches.begin(), launches.end());
  for (const int storage : inherited) {
    if (!stands_alone) break;
    excerpt->storages[storage].kind = Storage::Kind::kUploaded;
    excerpt->storages[storage].tensor = captures.at(NameOf(plan, storage));
  }
  AddOutput(*excerpt, result.storage, result.dtype);
  DropUnneededPreparation(*excerpt);
  DropUnusedStorages(*excerpt);
  return {excerpt, stands_alone ? 0 : range.begin};
}

}  // namespace onnxcl::tuning
