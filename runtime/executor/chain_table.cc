#include "runtime/executor/chain_table.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace onnxcl::executor {
namespace {

using planner::Argument;
using planner::Launch;
using planner::Plan;
using planner::Storage;

constexpr int kCounters = 3;
// Launches between the fetch of weights and their use.
constexpr size_t kFetchedAhead = 2;
// A larger weight is a table, of which a small launch reads little.
constexpr int64_t kMostFetchedBytes = 8 << 20;

class TableWriter {
 public:
  TableWriter(const Plan& plan, const Members& members, Span<Location> locations,
              Span<int64_t> dims)
      : plan_(plan),
        chaining_(*plan.chaining),
        members_(members),
        locations_(locations),
        dims_(dims) {
    table_.words.resize(size_t{kCounters} * kChainCounterWords);
  }

  ChainTable Write() && {
    for (size_t i = 0; i < plan_.launches.size(); ++i) {
      const Launch& launch = plan_.launches[i];
      if (!HasWork(launch, dims_)) continue;
      const auto member = std::ranges::find(members_, launch.program);
      const bool suits =
          member != members_.end() && IsPlain(launch) && IsSmall(chaining_, launch, dims_);
      if (suits && TryAppend(i, member - members_.begin())) continue;
      EndChain();
      if (suits) TryAppend(i, member - members_.begin());
    }
    EndChain();
    return std::move(table_);
  }

 private:
  bool IsBoundary(int storage) const { return executor::IsBoundary(plan_.storages[storage]); }

  int64_t BufferNumber(int storage, std::vector<int>& storages) const {
    const auto known = std::ranges::find_if(storages, [&](int other) {
      return other == storage || (!IsBoundary(storage) && !IsBoundary(other) &&
                                  locations_[other].buffer == locations_[storage].buffer);
    });
    if (known != storages.end()) return known - storages.begin();
    storages.push_back(storage);
    return std::ssize(storages) - 1;
  }

  // A caller may give one tensor as an input and as an output.
  bool MayOverlap(int a, int b) const {
    if (IsBoundary(a) || IsBoundary(b)) {
      return a == b ||
             (IsBoundary(a) && IsBoundary(b) && plan_.storages[a].kind != plan_.storages[b].kind);
    }
    const auto starts_before_end = [&](int first, int second) {
      return locations_[first].offset <
             locations_[second].offset +
                 planner::AlignStorage(plan_.storages[second].bytes.In(dims_));
    };
    return locations_[a].buffer == locations_[b].buffer && starts_before_end(a, b) &&
           starts_before_end(b, a);
  }

  bool DependsOnOpenLaunches(const Launch& launch) const {
    return std::ranges::any_of(launch.arguments, [&](const Argument& argument) {
      return argument.storage >= 0 && std::ranges::any_of(open_, [&](const Argument* other) {
               return (argument.written || other->written) &&
                      MayOverlap(argument.storage, other->storage);
             });
    });
  }

  struct Stretch {
    int storage = -1;
    int64_t start = 0;
    int64_t end = 0;
  };

  // Those of a launch's weights that follow each other in memory, as most do.
  Stretch WeightsOf(size_t position) const {
    Stretch stretch;
    if (position >= plan_.launches.size()) return stretch;
    for (const int storage : StoragesOf(plan_.launches[position])) {
      const int64_t bytes = planner::AlignStorage(plan_.storages[storage].bytes.In(dims_));
      if (!IsWeight(plan_.storages[storage]) || bytes > kMostFetchedBytes) continue;
      const auto [buffer, offset] = locations_[storage];
      if (stretch.storage < 0) stretch = {storage, offset, offset};
      if (buffer == locations_[stretch.storage].buffer && offset == stretch.end)
        stretch.end += bytes;
    }
    return stretch;
  }

  // Light work goes to few groups, and the others meanwhile prepare for the next launch.
  int64_t PartsOf(const Launch& launch) const {
    const int64_t groups = launch.groups[0].In(dims_);
    const int64_t slots = chaining_.group_size / launch.local[0];
    const int64_t fewest = chaining_.group_size > 1 ? CeilDiv(groups, slots).actual() : 1;
    return std::min({std::max(WorkOf(launch, dims_) / chaining_.least_part_work, fewest), groups,
                     chaining_.groups});
  }

  // False if the chain has no room for it.
  bool TryAppend(size_t position, int64_t member) {
    const Launch& launch = plan_.launches[position];
    std::vector<int> storages = chain_.storages;
    std::vector<int64_t> buffers;
    std::vector<int64_t> numbers;
    for (const Argument& argument : launch.arguments) {
      const bool is_null = argument.storage < 0;
      if (argument.kind == Argument::Kind::kBuffer) {
        buffers.push_back(is_null ? 0 : BufferNumber(argument.storage, storages));
      }
      numbers.push_back(static_cast<int64_t>(
          NumberOf(argument, static_cast<int64_t>(position), locations_, dims_).bits));
    }
    if (launch.packs_numbers)
      numbers.resize(RoundUp(numbers.size(), planner::kPackedNumbers).actual());

    const bool waits = DependsOnOpenLaunches(launch);
    const int64_t groups = launch.groups[0].In(dims_);
    const int64_t parts = PartsOf(launch);
    const bool starts_early =
        launch.early_storage >= 0 && IsWeight(plan_.storages[launch.early_storage]);
    std::vector<int64_t> record = {0,
                                   member,
                                   chain_.tickets,
                                   parts,
                                   waits ? chain_.tickets : awaited_,
                                   starts_early ? 1 : 0,
                                   groups};
    const Stretch next = WeightsOf(position + kFetchedAhead);
    record.insert(
        record.end(),
        {next.storage >= 0 ? BufferNumber(next.storage, storages) : 0, next.start,
         planner::AlignStorage(CeilDiv(next.end - next.start, parts).actual()), next.end});
    record.insert(record.end(), buffers.begin(), buffers.end());
    record.insert(record.end(), numbers.begin(), numbers.end());
    record[0] = std::ssize(record);
    if (storages.size() > kMostChainBuffers || chain_.words + record.size() > kMostChainWords) {
      return false;
    }

    if (waits) {
      open_.clear();
      awaited_ = chain_.tickets;
    }
    for (const Argument& argument : launch.arguments) {
      if (argument.storage >= 0) open_.push_back(&argument);
    }
    if (launches_++ == 0) {
      chain_.first = position;
      chain_.first_word = table_.words.size();
    }
    chain_.end = position + 1;
    chain_.words += record.size();
    chain_.tickets += parts;
    chain_.storages = std::move(storages);
    table_.words.insert(table_.words.end(), record.begin(), record.end());
    return true;
  }

  void EndChain() {
    Chain chain = std::exchange(chain_, {});
    if (std::exchange(launches_, 0) >= chaining_.fewest_launches) {
      table_.chains.push_back(std::move(chain));
    } else {
      table_.words.resize(table_.words.size() - chain.words);
    }
    open_.clear();
    awaited_ = 0;
  }

  const Plan& plan_;
  const planner::Chaining& chaining_;
  const Members& members_;
  Span<Location> locations_;
  Span<int64_t> dims_;
  ChainTable table_;

  Chain chain_;
  int launches_ = 0;
  // The operands of the latest launches, which may all run at once, and what those wait for.
  std::vector<const Argument*> open_;
  int64_t awaited_ = 0;
};

}  // namespace

bool IsBoundary(const Storage& storage) {
  return storage.kind == Storage::Kind::kInput || storage.kind == Storage::Kind::kOutput;
}

ChainTable MakeChainTable(const Plan& plan, const Members& members, Span<Location> locations,
                          Span<int64_t> dims) {
  return TableWriter(plan, members, locations, dims).Write();
}

}  // namespace onnxcl::executor
