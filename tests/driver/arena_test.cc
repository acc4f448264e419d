#include "runtime/planner/arena.h"

#include <gtest/gtest.h>

#include <ctime>
#include <map>
#include <random>

namespace onnxcl::planner {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// Walks through time, keeping the live blocks by address.
void ExpectValid(const std::vector<Block>& blocks, const ArenaLayout& layout, int64_t limit) {
  std::multimap<std::pair<int, bool>, int> events;
  for (int i = 0; i < blocks.size(); ++i) {
    if (blocks[i].bytes == 0) continue;
    events.insert({{{blocks[i].first, false}, i}, {{blocks[i].last, true}, i}});
  }
  std::map<int, std::map<int64_t, int64_t>> ends_by_buffer;
  for (const auto& [when, block] : events) {
    const auto [buffer, offset] = layout.placements[block];
    std::map<int64_t, int64_t>& ends = ends_by_buffer[buffer];
    if (when.second) {
      ends.erase(offset);
      continue;
    }
    const int64_t end = offset + blocks[block].bytes;
    ASSERT_EQ(offset % 128, 0);
    ASSERT_LE(end, layout.buffer_bytes[buffer]);
    ASSERT_LE(layout.buffer_bytes[buffer], limit);
    const auto above = ends.lower_bound(end);
    ASSERT_TRUE(above == ends.begin() || std::prev(above)->second <= offset) << "block " << block;
    ends[offset] = end;
  }
  EXPECT_GE(layout.total_bytes, layout.lower_bound_bytes);
}

std::vector<Block> RandomBlocks(int count, int longest_life, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Block> blocks;
  for (int step = 0; step < count; ++step) {
    const int life = random() % 4 == 0 ? static_cast<int>(random() % longest_life) : 1;
    blocks.push_back({static_cast<int64_t>(random() % 200 * 128), step, step + life});
  }
  return blocks;
}

TEST(Arena, AnImageHasItsBufferToItself) {
  std::vector<Block> blocks = RandomBlocks(300, 20, 1);
  for (size_t i = 0; i < blocks.size(); i += 3) blocks[i].is_image = true;
  const ArenaLayout layout = PlanArena(blocks);
  ExpectValid(blocks, layout, kNoLimit);
  for (size_t i = 0; i < blocks.size(); i += 3) {
    EXPECT_EQ(layout.placements[i].offset, 0);
    for (size_t j = 0; j < blocks.size(); ++j) {
      if (j == i || blocks[j].bytes == 0) continue;
      if (blocks[j].last < blocks[i].first || blocks[i].last < blocks[j].first) continue;
      EXPECT_NE(layout.placements[j].buffer, layout.placements[i].buffer);
    }
  }
  EXPECT_LT(layout.total_bytes, 2 * layout.lower_bound_bytes);
}

TEST(Arena, AChainNeedsOnlyItsLargestPair) {
  const ArenaLayout layout = PlanArena({{256, 0, 1}, {1024, 1, 2}, {512, 2, 3}, {896, 3, 4}});
  EXPECT_EQ(layout.lower_bound_bytes, 1536);
  EXPECT_EQ(layout.total_bytes, 1536);
  EXPECT_EQ(PlanArena({}).total_bytes, 0);
}

TEST(Arena, StaysNearTheLowerBound) {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    const std::vector<Block> blocks = RandomBlocks(100, 12, seed);
    const ArenaLayout layout = PlanArena(blocks);
    ExpectValid(blocks, layout, kNoLimit);
    EXPECT_LE(layout.total_bytes * 10, layout.lower_bound_bytes * 11) << "seed " << seed;
  }
}

TEST(Arena, ResidualBlocksOfWinogradLayersReachTheLowerBound) {
  std::vector<Block> blocks = {{3, 0, 1}, {4, 1, 7}};
  for (const int t : {1, 7}) {
    blocks.insert(blocks.end(), {{9, t + 1, t + 2},
                                 {9, t + 2, t + 3},
                                 {4, t + 3, t + 4},
                                 {9, t + 4, t + 5},
                                 {9, t + 5, t + 6},
                                 {4, t + 6, t == 1 ? 13 : 15}});
  }
  for (Block& block : blocks) block.bytes *= 128;
  const ArenaLayout layout = PlanArena(blocks);
  ExpectValid(blocks, layout, kNoLimit);
  EXPECT_EQ(layout.total_bytes, 22 * 128);
}

TEST(Arena, SplitsAtTheAllocationLimit) {
  constexpr int64_t kLimit = 230 * 128 + 5;
  // The second has too many conflicts to list.
  for (const auto& blocks : {RandomBlocks(200, 30, 1), RandomBlocks(4000, 4000, 2)}) {
    const ArenaLayout layout = PlanArena(blocks, kLimit);
    ExpectValid(blocks, layout, kLimit);
    EXPECT_GT(layout.buffer_bytes.size(), 1);
    EXPECT_LT(layout.total_bytes, 2 * layout.lower_bound_bytes);
  }
}

TEST(Arena, TakesNearLinearTime) {
  const auto time = [](const std::vector<Block>& blocks) {
    const std::clock_t start = std::clock();
    const ArenaLayout layout = PlanArena(blocks);
    const std::clock_t spent = std::clock() - start;
    ExpectValid(blocks, layout, kNoLimit);
    return spent;
  };
  // The large run lies between small ones, so that both sizes feel the same load on the machine.
  const auto growth = [&](const std::vector<Block>& small, const std::vector<Block>& large) {
    std::clock_t ten_small = 0;
    for (int i = 0; i < 5; ++i) ten_small += time(small);
    const std::clock_t one_large = time(large);
    for (int i = 0; i < 5; ++i) ten_small += time(small);
    return 10 * one_large / ten_small;
  };
  // Quadratic time would take 100 times as long.
  EXPECT_LT(growth(RandomBlocks(5000, 12, 3), RandomBlocks(50'000, 12, 3)), 40);
  EXPECT_LT(growth(RandomBlocks(5000, 5000, 3), RandomBlocks(50'000, 50'000, 3)), 40);
}

}  // namespace
}  // namespace onnxcl::planner
