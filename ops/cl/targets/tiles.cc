// `python -m tile_costs`, in tools, reads these numbers, measures the tiles and fits them again.

#include "ops/cl/targets/tiles.h"

namespace onnxcl::ops {
namespace {

using enum TileForm;

// form, m, n, warps_m, warps_n, chunks, stages, resident, {busy_step, lone_step, overhead}
constexpr Tile kTiles[] = {
    {kFma, 32, 32, 4, 1, 8, 4, 6, {274, 354, 114}},
    {kFma, 32, 64, 2, 2, 8, 3, 5, {432, 523, 215}},
    {kFma, 64, 64, 2, 1, 4, 2, 6, {412, 933, 834}},
    {kFma, 64, 64, 2, 2, 8, 3, 4, {750, 862, 590}},
    {kFma, 64, 128, 2, 2, 8, 2, 3, {1436, 1606, 907}},
    {kFma, 128, 64, 4, 1, 4, 4, 3, {756, 845, 825}},
    {kFma, 128, 64, 4, 1, 8, 2, 3, {1436, 1640, 976}},
    {kMma, 32, 32, 2, 1, 8, 6, 4, {79, 153, 284}},
    {kMma, 32, 64, 2, 2, 8, 6, 3, {128, 199, 400}},
    {kMma, 64, 64, 2, 2, 8, 3, 4, {186, 324, 461}},
    {kMma, 128, 64, 4, 1, 4, 3, 4, {168, 320, 656}},
    {kMma, 128, 128, 2, 2, 8, 3, 2, {434, 588, 1608}},
    {kWgmma, 64, 64, 4, 1, 8, 3, 4, {133, 381, 542}},
    {kWgmma, 64, 64, 4, 1, 8, 6, 2, {153, 222, 680}},
    {kWgmma, 64, 96, 4, 1, 8, 5, 2, {173, 239, 697}},
    {kWgmma, 64, 128, 4, 1, 8, 3, 3, {177, 340, 778}},
    {kWgmma, 64, 128, 4, 1, 8, 4, 2, {190, 327, 844}},
    {kWgmma, 128, 32, 4, 1, 8, 3, 3, {192, 333, 574}},
    {kWgmma, 128, 64, 8, 1, 4, 4, 3, {163, 306, 626}},
    {kWgmma, 128, 64, 8, 1, 8, 3, 3, {222, 375, 660}},
    {kWgmma, 128, 96, 8, 1, 8, 6, 1, {304, 304, 1024}},
    {kWgmma, 128, 128, 8, 1, 8, 3, 2, {291, 384, 1428}},
    {kWgmma, 128, 128, 8, 1, 8, 5, 1, {322, 322, 1405}},
    {kWgmma, 128, 192, 8, 1, 8, 5, 1, {396, 396, 2169}},
    {kWgmma, 128, 256, 8, 1, 8, 4, 1, {479, 479, 2813}},
    {kWgmma, 256, 64, 8, 1, 4, 5, 2, {246, 335, 1472}},
    {kWgmma, 256, 128, 8, 1, 8, 4, 1, {535, 535, 3060}},
};

constexpr SplitCost kSplitCost = {.fixed = 1294, .per_split = 35, .per_group = 78};

}  // namespace

TileTable H100Tiles() { return {kTiles, kSplitCost}; }

}  // namespace onnxcl::ops
