// A large dense product on tensor cores, whose tiles a copy engine fetches. A work-group stays on
// its multiprocessor and takes every `groups`-th tile. One more warp only starts the copies, as far
// ahead as the ring allows, so the next tile's first steps arrive while this one is stored. The
// last row and column of tiles overlap their neighbours, so that the stores need no branches.
//
//   copying warp      | copy 0 | 1 | 2 | 3 |   | 4 |   | 0' |   | 1' | 2' | 3' |
//   multiplying warps          | step 0 | 1 | 2 | 3 | 4 | store ........| 0' | 1' |
//
// Defines:   B_STORED, STAGES, TILE_ALIGNMENT, STORE_WIDTH (the hooks', 4 or 8)
// Arguments: b, a_pitch, b_pitch, a_channels, steps, tiles, groups, row_tiles/, band_columns/,
//            descriptions; with B_IS_TURNED channels
// Also:      those of include/gemm/tile.cl

#include "include/gemm/tile.cl"

#define STAGE_CHUNKS ((TILE_M + TILE_N) * CHUNKS)
#define STEP_CHANNELS (CHUNKS * PER_CHUNK)
// As COLUMN_OF and COLUMN_IN_TILE_ROW, for a lane that stores its sums from `e` on as one vector.
#define STORED_COLUMN(j, e) (FIRST_COLUMN(j) + (e)*4 + LANE % 4 * STORE_WIDTH)
#define COLUMN_BLOCK (4 * STORE_WIDTH)
#define COPIED_COLUMN(r) \
  (((r) & -COLUMN_BLOCK) + (r) % 8 / 2 * STORE_WIDTH + (r) % COLUMN_BLOCK / 8 * 2 + (r) % 2)

#include "intrinsics/copy_engine.cl"

// A turned tile's results lie in pairs. A warp passes 16 x 32 of them through a patch of local
// memory, whose pitch spreads them over the banks.
#define PATCH_PITCH 40
#define PATCH_SIZE (16 * PATCH_PITCH)

INLINE void put_in_order(SUM sums[ROWS][COLUMNS][WIDTH], int i, int j, __local SUM* patches) {
  __local SUM* row = patches + WARP_M * PATCH_SIZE + LANE / 4 * PATCH_PITCH;
  WARP_BARRIER;
  UNROLL for (int lower = 0; lower < 2; ++lower) UNROLL for (int e = 0; e < WIDTH; e += 2) {
    *(__local JOIN(SUM, 2)*)(row + lower * 8 * PATCH_PITCH + TURNED_COLUMN_OF(0, e)) =
        (JOIN(SUM, 2))(sums[i + lower][j][e], sums[i + lower][j][e + 1]);
  }
  WARP_BARRIER;
  UNROLL for (int lower = 0; lower < 2; ++lower) UNROLL for (int e = 0; e < WIDTH; e += 4) {
    const SUM4 four = *(__local const SUM4*)(row + lower * 8 * PATCH_PITCH +
                                             STORED_COLUMN(0, e & -STORE_WIDTH) + e % STORE_WIDTH);
    SPREAD4(sums[i + lower][j] + e, four);
  }
}

#define FOR_OWN_TILES NO_UNROLL for (int tile = get_group_id(0); tile < tiles; tile += groups)
#define DECLARE_CORNER                                         \
  int band = tile;                                             \
  TAKE_DIGIT(in_band, band, band_columns);                     \
  TAKE_DIGIT(row_tile, band, row_tiles);                       \
  const int first_row = min(row_tile * TILE_M, rows - TILE_M); \
  const int first_column = min((band * band_columns + in_band) * TILE_N, columns - TILE_N)

KERNEL {
  BIND_ARGUMENTS;
  __local uint4 stages[STAGES * STAGE_CHUNKS] __attribute__((aligned(TILE_ALIGNMENT)));
  __local SUM patches[B_IS_TURNED ? WARPS_M * PATCH_SIZE : 4] __attribute__((aligned(16)));
  __local ulong signals[2 * STAGES];
  Ring ring;
  open_ring(ARGUMENTS, &ring, stages, signals);
#if HAS_COPYING_WARP
  if (IS_COPYING_WARP) {
    if (LANE == 0) FOR_OWN_TILES {
        DECLARE_CORNER;
        NO_UNROLL for (int step = 0; step < steps; ++step) {
          start_copy(&ring, first_row, first_column, step * STEP_CHANNELS);
        }
      }
    return;
  }
#endif
  FOR_OWN_TILES {
    DECLARE_CORNER;
    SUM sums[ROWS][COLUMNS][WIDTH];
    FOR_EACH_SUM sums[i][j][e] = 0;
    NO_UNROLL for (int step = 0; step < steps; ++step) {
      __local const uint4* stage =
          await_copy(ARGUMENTS, &ring, first_row, first_column, step * STEP_CHANNELS);
      multiply_tiles(sums, stage, stage + TILE_M * CHUNKS);
      AWAIT_MULTIPLIES(1);
      if (step > 0) release_stage(&ring, 2);
    }
    AWAIT_MULTIPLIES(0);
    release_stage(&ring, 1);
    FOR_EACH_SUM SETTLE(sums[i][j][e]);
    UNROLL for (int j = 0; j < COLUMNS; ++j) UNROLL for (int i = 0; i < ROWS; ++i) {
      if (B_IS_TURNED && i % 2 == 0) put_in_order(sums, i, j, patches);
      UNROLL for (int e = 0; e < WIDTH; e += STORE_WIDTH) {
        STORE_SUMS(0, first_row + ROW_OF(i), first_column + STORED_COLUMN(j, e),
                   (SUM_V)(JOIN(GATHER, STORE_WIDTH)(sums[i][j] + e)));
      }
    }
  }
}
