// The multiply step of gemm/tiled.cl on matrix instructions. In one, a warp multiplies 16 rows by 8
// columns over two chunks of K. With g = lane / 4 and t = lane % 4, a lane holds:
//
//   A, word t of:  chunk 0  chunk 1     B, word t of:  chunk 0  chunk 1     sums:  2t   2t + 1
//     row g          a0       a2          column g       b0       b1      row g    d0     d1
//     row g + 8      a1       a3                                      row g + 8    d2     d3
//
// To load four matrices of 8 rows by one chunk, lane l names row l % 8 of matrix l / 8, and gets
// word t of row g of each.
//
// With B_IS_TURNED, for halves and wgmma, b's tile lies as a row-major matrix does: in blocks of 64
// columns, with a row of 8 chunks for each of the step's 64 channels.
//
// Defines:   B_IS_TURNED; WIDTH is 8

#define ROWS (TILE_M / WARPS_M / 8)
#define COLUMNS (TILE_N / WARPS_N / 32)
#define FIRST_ROW(block) (((block)*WARPS_M + WARP_M) * 16)
#define FIRST_COLUMN(j) (((j)*WARPS_N + WARP_N) * 32)
#define ROW_OF(i) (FIRST_ROW((i) / 2) + (i) % 2 * 8 + LANE / 4)
#define COLUMN_OF(j) (FIRST_COLUMN(j) + LANE % 4 * 8)
// A lane's results are pairs 8 apart. Loading B's columns in this order makes them 8 neighbours.
#define COLUMN_IN_TILE_ROW(r) (((r) & ~31) + (r) % 8 / 2 * 8 + (r) % 32 / 8 * 2 + (r) % 2)
// A turned tile cannot be loaded so, and its results go through local memory.
#define TURNED_COLUMN_OF(j, e) (FIRST_COLUMN(j) + (e) / 2 * 8 + LANE % 4 * 2 + (e) % 2)

// The rows that a lane names for loading: one block of A, or two of B.
#define A_ROW(lane, block, k) \
  SWIZZLED(shift + FIRST_ROW(block) + (lane) % 16, (k) + (lane) / 16, CHUNKS)
#define B_ROW(lane, j, pair, k) \
  SWIZZLED(FIRST_COLUMN(j) + (pair)*16 + (lane) / 16 * 8 + (lane) % 8, (k) + (lane) / 8 % 2, CHUNKS)

#include "intrinsics/multiply_tiles.cl"

INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  multiply_shifted_tiles(sums, a_tile, 0, b_tile);
}
