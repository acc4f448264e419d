// A matrix product in registers, without local memory or barriers. A work-item makes M0 x N0
// results, K0 channels at a step.
//
//                      N0            Order of work-items, with 3 blocks to a band:
//                    +-----+
//                 K0 |  b  |                 column blocks
//            K0      +-----+                +---+---+---+
//         +------+   +-----+                | 0 | 3 | 6 |
//      M0 |  a   |   |sums |         band 0 | 1 | 4 | 7 |
//         +------+   +-----+                | 2 | 5 | 8 |
//    for each tap, for each step            +---+---+---+
//                                    band 1 | 9 |...
//
// Defines:   HAS_TAIL, DOT (0, or as in include/gemm/integer_dot.cl)
// Arguments: items, band_blocks/, column_blocks/, bands/
// Also:      those of include/gemm/right.cl

#include "include/gemm/right.cl"
#if DOT
#include "include/gemm/integer_dot.cl"
#endif

#if K0 == 1
#define STEP_LOOP UNROLL_BY(4)
#else
#define STEP_LOOP NO_UNROLL
#endif

INLINE void multiply_step(RIGHT_PARAMETERS, const Left* left, const Right* right, int k, int count,
                          Sums* sums, int* row_sums) {
  LeftRun left_tile[M0];
  RightRow right_tile[K0];
  load_left(ARGUMENTS, left, k, count, left_tile);
  load_right(RIGHT_ARGUMENTS, right, k, count, right_tile);
#if DOT
  multiply_quads(left_tile, right_tile, sums, row_sums);
#else
  multiply_tiles(left_tile, right_tile, count, sums);
#endif
}

KERNEL {
  BIND_ARGUMENTS;
  int batch = get_global_id(0);
  if (batch >= items) return;
  // A band of rows meets every column before the next band starts, and so stays in the cache.
  TAKE_DIGIT(block_in_band, batch, band_blocks);
  TAKE_DIGIT(column_block, batch, column_blocks);
  TAKE_DIGIT(band, batch, bands);
  const int first_row = (band * band_blocks + block_in_band) * M0;
  if (first_row >= rows) return;

  Left left;
  Right right;
  Sums sums[M0];
  int row_sums[M0];
  open_left(ARGUMENTS, &left, batch, first_row);
  open_right(ARGUMENTS, &right, batch, column_block);
  clear_sums(sums);
  EACH(i, M0) row_sums[i] = 0;
  NO_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
    seek_left(ARGUMENTS, &left, tap);
    const int steps = channels / K0;
    STEP_LOOP for (int step = 0; step < steps; ++step) {
      multiply_step(RIGHT_ARGUMENTS, &left, &right, step * K0, K0, sums, row_sums);
    }
#if HAS_TAIL
    if (channels % K0 > 0) {
      multiply_step(RIGHT_ARGUMENTS, &left, &right, steps * K0, channels % K0, sums, row_sums);
    }
#endif
    advance_right_tap(ARGUMENTS, &right);
  }
#if DOT
  if (FLIPS_B) undo_flip(row_sums, sums);
#endif
  store_sums(ARGUMENTS, sums, batch, first_row, column_block * N0);
}
