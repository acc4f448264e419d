#pragma once

#include <cstdint>
#include <span>

namespace onnxcl::ops {

// The multiply step of gemm/tiled.cl, numbered as there.
enum class TileForm { kFma, kMma, kWgmma };

// Costs are roughly nanoseconds. They serve to rank the tiles, not to predict a time.
struct TileCost {
  // A step while other groups keep the compute unit busy, and a step alone.
  int busy_step;
  int lone_step;
  // To start and finish a group.
  int overhead;
};

// Adding up the sums of groups that shared a tile's channels.
struct SplitCost {
  int fixed;
  // For 1024 sums of the tile: for each of its splits, and for each group on a compute unit.
  int per_split;
  int per_group;
};

struct Tile {
  TileForm form;
  int m;
  int n;
  int warps_m;
  int warps_n;
  int chunks;
  int stages;
  // Work-groups that a compute unit should hold at once, which limits their registers.
  int resident;
  TileCost cost;

  int64_t local_bytes() const { return int64_t{16} * stages * (m + n) * chunks; }
};

struct TileTable {
  std::span<const Tile> tiles;
  SplitCost split_cost;
};

// The only table that was measured, so every family starts from it.
TileTable H100Tiles();

}  // namespace onnxcl::ops
