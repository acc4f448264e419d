#include "runtime/planner/arena.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "runtime/base/error.h"

// Blocks get addresses on one line, on which a new buffer starts at each multiple of the limit.
namespace onnxcl::planner {
namespace {

using Addresses = std::vector<int64_t>;
using Order = std::vector<int>;
// For each block, those in use together with it.
using Conflicts = std::vector<std::vector<int>>;

constexpr int64_t kUnplaced = -1;

struct Event {
  int step;
  bool ends;
  int block;

  auto operator<=>(const Event&) const = default;
};

std::vector<Event> SortedEvents(Span<Block> blocks) {
  std::vector<Event> events;
  for (int i = 0; i < blocks.size(); ++i) {
    if (blocks[i].bytes == 0) continue;
    events.push_back({blocks[i].first, false, i});
    events.push_back({blocks[i].last, true, i});
  }
  std::sort(events.begin(), events.end());
  return events;
}

int64_t PeakBytes(Span<Block> blocks, Span<Event> events) {
  int64_t live = 0;
  int64_t peak = 0;
  for (const Event& event : events) {
    live += event.ends ? -blocks[event.block].bytes : blocks[event.block].bytes;
    peak = std::max(peak, live);
  }
  return peak;
}

// Gives up when so many blocks live together that listing the pairs would take quadratic time.
std::optional<Conflicts> FindConflicts(Span<Block> blocks, Span<Event> events) {
  auto pairs_left = static_cast<int64_t>(100'000 + 64 * blocks.size());
  Conflicts conflicts(blocks.size());
  std::vector<int> live;
  for (const Event& event : events) {
    if (event.ends) {
      std::erase(live, event.block);
      continue;
    }
    pairs_left -= static_cast<int64_t>(live.size());
    if (pairs_left < 0) return std::nullopt;
    conflicts[event.block] = live;
    for (const int other : live) conflicts[other].push_back(event.block);
    live.push_back(event.block);
  }
  return conflicts;
}

// The first address from `address` on at which `bytes` lie within one buffer.
int64_t WithinBuffer(int64_t address, int64_t bytes, int64_t limit) {
  const int64_t room = limit - address % limit;
  return bytes <= room ? address : address + room;
}

int64_t Height(Span<Block> blocks, const Addresses& addresses) {
  int64_t height = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    height = std::max(height, addresses[i] + blocks[i].bytes);
  }
  return height;
}

// Gives each block in turn the lowest address that is free throughout its life.
Addresses PlaceInOrder(Span<Block> blocks, const Conflicts& conflicts, const Order& order,
                       int64_t limit) {
  Addresses addresses(blocks.size(), kUnplaced);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int block : order) {
    taken.clear();
    for (const int other : conflicts[block]) {
      if (addresses[other] == kUnplaced) continue;
      taken.emplace_back(addresses[other], addresses[other] + blocks[other].bytes);
    }
    std::sort(taken.begin(), taken.end());
    const int64_t bytes = blocks[block].bytes;
    int64_t address = 0;
    for (const auto& [start, end] : taken) {
      if (address + bytes <= start) break;
      address = WithinBuffer(std::max(address, end), bytes, limit);
    }
    addresses[block] = address;
  }
  return addresses;
}

template <typename Weight>
Order HeaviestFirst(Span<Block> blocks, Weight weight) {
  Order order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return weight(blocks[a]) > weight(blocks[b]); });
  return order;
}

// Tries a few orders, each again with the blocks that ended too high moved to its front.
Addresses SearchOrders(Span<Block> blocks, const Conflicts& conflicts, int64_t lower_bound,
                       int64_t limit) {
  constexpr int kRounds = 12;
  const int64_t good_enough = lower_bound + lower_bound / 25;
  using Weight = double (*)(const Block&);
  const std::initializer_list<Weight> weights = {
      [](const Block& b) { return static_cast<double>(b.bytes); },
      [](const Block& b) { return static_cast<double>(b.bytes) * (b.last - b.first + 1); },
      [](const Block& b) { return static_cast<double>(b.last - b.first); },
      [](const Block& b) { return static_cast<double>(-b.first); },
  };
  Addresses best;
  int64_t best_height = std::numeric_limits<int64_t>::max();
  for (const Weight weight : weights) {
    Order order = HeaviestFirst(blocks, weight);
    for (int round = 0; round < kRounds; ++round) {
      const Addresses addresses = PlaceInOrder(blocks, conflicts, order, limit);
      const int64_t height = Height(blocks, addresses);
      if (height < best_height) {
        best = addresses;
        best_height = height;
      }
      if (best_height <= good_enough) return best;
      std::stable_partition(order.begin(), order.end(), [&](int block) {
        return addresses[block] + blocks[block].bytes > good_enough;
      });
    }
  }
  return best;
}

// A best-fit allocator.
class FreeList {
 public:
  explicit FreeList(int64_t limit) : limit_(limit) {}

  int64_t Take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return TakeFromTop(bytes);
    const auto [size, address] = *fit;
    Remove(address);
    if (size > bytes) Insert(address + bytes, size - bytes);
    return address;
  }

  void Give(int64_t address, int64_t bytes) {
    int64_t end = address + bytes;
    if (end % limit_ != 0 && by_address_.contains(end)) end += Remove(end);
    auto before = by_address_.lower_bound(address);
    if (address % limit_ != 0 && before != by_address_.begin()) {
      --before;
      if (before->first + before->second == address) address -= Remove(before->first);
    }
    if (end == top_) {
      top_ = address;
    } else {
      Insert(address, end - address);
    }
  }

 private:
  int64_t TakeFromTop(int64_t bytes) {
    const int64_t address = WithinBuffer(top_, bytes, limit_);
    if (address > top_) Insert(top_, address - top_);
    top_ = address + bytes;
    return address;
  }

  void Insert(int64_t address, int64_t bytes) {
    by_address_.emplace(address, bytes);
    by_size_.emplace(bytes, address);
  }

  int64_t Remove(int64_t address) {
    const int64_t bytes = by_address_.extract(address).mapped();
    by_size_.erase({bytes, address});
    return bytes;
  }

  int64_t limit_;
  int64_t top_ = 0;
  std::map<int64_t, int64_t> by_address_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

Addresses PlaceOverTime(Span<Block> blocks, Span<Event> events, int64_t limit) {
  Addresses addresses(blocks.size());
  FreeList free_list(limit);
  for (const Event& event : events) {
    if (event.ends) {
      free_list.Give(addresses[event.block], blocks[event.block].bytes);
    } else {
      addresses[event.block] = free_list.Take(blocks[event.block].bytes);
    }
  }
  return addresses;
}

ArenaLayout PlaceSideBySide(Span<Block> blocks, int64_t max_buffer_bytes) {
  const std::vector<Event> events = SortedEvents(blocks);
  ArenaLayout layout;
  layout.lower_bound_bytes = PeakBytes(blocks, events);
  const std::optional<Conflicts> conflicts = FindConflicts(blocks, events);
  const Addresses addresses =
      conflicts ? SearchOrders(blocks, *conflicts, layout.lower_bound_bytes, max_buffer_bytes)
                : PlaceOverTime(blocks, events, max_buffer_bytes);

  for (size_t i = 0; i < blocks.size(); ++i) {
    const Placement placement = {static_cast<int>(addresses[i] / max_buffer_bytes),
                                 addresses[i] % max_buffer_bytes};
    layout.placements.push_back(placement);
    if (placement.buffer >= layout.buffer_bytes.size()) {
      layout.buffer_bytes.resize(placement.buffer + 1);
    }
    int64_t& bytes = layout.buffer_bytes[placement.buffer];
    bytes = std::max(bytes, placement.offset + blocks[i].bytes);
  }
  return layout;
}

// A buffer that holds one block at a time.
struct Turns {
  bool Takes(const Block& block) const {
    const auto later = steps.upper_bound(block.last);
    return block.bytes <= bytes &&
           (later == steps.begin() || std::prev(later)->second < block.first);
  }

  int64_t bytes;
  // From each block's first step to its last.
  std::map<int, int> steps;
  std::vector<int> blocks;
};

// Makes buffers for the images, the largest first. Other blocks use them in between, if they fit.
std::vector<Turns> TakeTurns(Span<Block> blocks) {
  Order order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](int i) { return std::pair(blocks[i].is_image, blocks[i].bytes); });
  std::vector<Turns> buffers;
  for (const int i : order) {
    const Block& block = blocks[i];
    auto smallest = std::find_if(buffers.rbegin(), buffers.rend(),
                                 [&](const Turns& buffer) { return buffer.Takes(block); });
    if (smallest == buffers.rend() && !block.is_image) continue;
    Turns& buffer =
        smallest != buffers.rend() ? *smallest : buffers.emplace_back(Turns{block.bytes});
    buffer.steps.emplace(block.first, block.last);
    buffer.blocks.push_back(i);
  }
  return buffers;
}

}  // namespace

ArenaLayout PlanArena(Span<Block> blocks, int64_t max_buffer_bytes) {
  for (const Block& block : blocks) {
    ONNXCL_ASSERT(block.bytes >= 0 && block.bytes <= max_buffer_bytes && block.first <= block.last);
  }
  const bool has_images = std::ranges::any_of(blocks, &Block::is_image);
  const std::vector<Turns> own = has_images ? TakeTurns(blocks) : std::vector<Turns>();
  std::vector<Block> rest(blocks.begin(), blocks.end());
  for (const Turns& buffer : own) {
    for (const int block : buffer.blocks) rest[block].bytes = 0;
  }
  ArenaLayout layout = PlaceSideBySide(rest, max_buffer_bytes);
  if (has_images) layout.lower_bound_bytes = PeakBytes(blocks, SortedEvents(blocks));
  for (const Turns& buffer : own) {
    const int index = static_cast<int>(layout.buffer_bytes.size());
    for (const int block : buffer.blocks) layout.placements[block] = {index, 0};
    layout.buffer_bytes.push_back(buffer.bytes);
  }
  for (const int64_t bytes : layout.buffer_bytes) layout.total_bytes += bytes;
  return layout;
}

}  // namespace onnxcl::planner
