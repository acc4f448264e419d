#include "runtime/executor/chains.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/cl/arguments.h"
#include "runtime/cl/probe.h"

namespace onnxcl::executor {
namespace {

// A program that runs a plan only a few times should not pay for building its chains.
constexpr int kRunsBeforeChains = 32;

// Some stretches of device memory, copied to the host.
class Snapshot {
 public:
  Snapshot(ocl::Queue& queue, const planner::Plan& plan, const std::set<int>& storages,
           Span<Location> locations, Span<int64_t> dims) {
    for (const int storage : storages) {
      places_.push_back(locations[storage]);
      contents_.emplace_back(plan.storages[storage].bytes.In(dims));
    }
    for (size_t i = 0; i < places_.size(); ++i) {
      queue.Read(*places_[i].buffer, places_[i].offset, contents_[i].data(),
                 std::ssize(contents_[i]));
      queue.Finish();
    }
  }

  void Restore(ocl::Queue& queue) const {
    for (size_t i = 0; i < places_.size(); ++i) {
      queue.Write(*places_[i].buffer, places_[i].offset, contents_[i].data(),
                  std::ssize(contents_[i]));
      queue.Finish();
    }
  }

  bool operator==(const Snapshot& other) const { return contents_ == other.contents_; }

 private:
  std::vector<Location> places_;
  std::vector<std::vector<std::byte>> contents_;
};

}  // namespace

bool Chains::Arrive(Span<int64_t> dims, bool waits) {
  // Sizes that always change, as a decoder's do, would need a new table in every run.
  if (!std::ranges::equal(dims, last_dims_)) {
    last_dims_.assign(dims.begin(), dims.end());
    if (!waits) return false;
  }
  if (state_ == State::kCounting && (++runs_ >= kRunsBeforeChains || waits)) StartBuilding();
  if (state_ == State::kBuilding &&
      (waits || built_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)) {
    TakeProgram();
  }
  return state_ == State::kBuilt || state_ == State::kChecked;
}

void Chains::StartBuilding() {
  if (stream_.device().info().thread_safe) members_ = MembersFor(plan_);
  state_ = members_.empty() ? State::kNone : State::kBuilding;
  if (members_.empty()) return;
  built_ = stream_.device().programs().GetLater(
      [chaining = *plan_.chaining, members = members_] { return ChainSource(chaining, members); });
}

void Chains::TakeProgram() {
  try {
    kernel_ = built_.get().program->NewKernel();
    state_ = State::kBuilt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
    GiveUp(error.what());
  }
}

void Chains::GiveUp(const std::string& cause) {
  state_ = State::kNone;
  stream_.device().Log(LogLevel::kWarning, "not using chains: " + cause);
}

bool Chains::Check(Span<Location> locations, Span<int64_t> dims, const Launcher& launch) {
  const Span<Chain> chains = For(locations, dims);
  if (chains.empty()) return false;
  bool has_run = false;
  const auto test = [&] {
    bool agree = true;
    size_t done = 0;
    for (const Chain& chain : chains) {
      launch(std::exchange(done, chain.end), chain.first);
      agree &= GivesSameBits(chain, locations, dims, launch);
    }
    launch(done, plan_.launches.size());
    has_run = true;
    return agree;
  };
  if (ocl::PassesProbe(stream_.device(), "chains", built_.get().key, test)) {
    state_ = State::kChecked;
  } else {
    GiveUp("they do not give the same bits as their launches");
  }
  return has_run;
}

bool Chains::GivesSameBits(const Chain& chain, Span<Location> locations, Span<int64_t> dims,
                           const Launcher& launch) {
  std::set<int> written;
  for (size_t i = chain.first; i < chain.end; ++i) {
    if (!HasWork(plan_.launches[i], dims)) continue;
    for (const planner::Argument& argument : plan_.launches[i].arguments) {
      if (argument.written) written.insert(argument.storage);
    }
  }
  const auto snapshot = [&] { return Snapshot(stream_.queue(), plan_, written, locations, dims); };
  const Snapshot before = snapshot();
  Enqueue(chain, locations);
  const Snapshot chained = snapshot();
  before.Restore(stream_.queue());
  launch(chain.first, chain.end);
  return snapshot() == chained;
}

Span<Chain> Chains::For(Span<Location> locations, Span<int64_t> dims) {
  std::vector<int64_t>& key = key_in_making_;
  key.assign(dims.begin(), dims.end());
  for (size_t i = 0; i < locations.size(); ++i) {
    const auto [buffer, offset] = locations[i];
    if (buffer == nullptr || IsBoundary(plan_.storages[i])) continue;
    key.push_back(static_cast<int64_t>(buffer->id()));
    key.push_back(offset);
  }
  if (key_ == key) return table_.chains;
  key_.reset();
  table_buffer_.reset();
  table_ = MakeChainTable(plan_, members_, locations, dims);
  if (!table_.chains.empty()) {
    Tensor words(DType::kInt64, {std::ssize(table_.words)});
    std::memcpy(words.mutable_data(), table_.words.data(), words.byte_size());
    table_buffer_ = stream_.Upload(words);
  }
  key_ = key;
  return table_.chains;
}

void Chains::Enqueue(const Chain& chain, Span<Location> locations) {
  std::array<cl_mem, kMostChainBuffers> buffers = {};
  std::ranges::transform(chain.storages, buffers.begin(),
                         [&](int storage) { return locations[storage].buffer->handle(); });
  std::apply(
      [&](auto... handles) {
        ocl::SetArguments(kernel_.get(), table_buffer_->handle(), chain.first_word, chain.words,
                          chain.tickets, handles...);
      },
      buffers);
  stream_.Keep(table_buffer_);
  const auto size = static_cast<size_t>(plan_.chaining->group_size);
  const auto groups = static_cast<size_t>(std::clamp<int64_t>(
      chain.tickets / plan_.chaining->fewest_group_parts, 1, plan_.chaining->groups));
  stream_.queue().Launch(kernel_.get(), {.global = {groups * size, 1, 1}, .local = {size, 1, 1}});
}

}  // namespace onnxcl::executor
