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
// Defines:   UNROLLED_STEPS, STRETCH_TAPS (whole taps that fit one half sum, at least 1),
//            DOT (0, or as in include/gemm/integer_dot.cl)
// Arguments: items, band_blocks/, column_blocks/, bands/
// Also:      those of include/gemm/right.cl

#include "include/gemm/right.cl"

#if DOT
#include "include/gemm/integer_dot.cl"
#define MULTIPLY_STEP(count)                                                   \
  LeftWords left_tile;                                                         \
  RightWords right_tile;                                                       \
  load_left_words(ARGUMENTS, runs, 0, count, left_tile);                       \
  load_right_words(RIGHT_ARGUMENTS, right, last_column, 0, count, right_tile); \
  multiply_quads(left_tile, right_tile, singles, row_sums)
#else
#define MULTIPLY_STEP(count)                                              \
  LeftTile left_tile;                                                     \
  RightTile right_tile;                                                   \
  load_left(ARGUMENTS, runs, 0, count, left_tile);                        \
  load_right(RIGHT_ARGUMENTS, right, last_column, 0, count, right_tile);  \
  if (HAS_B_ZERO) EACH(i, M0) EACH(c, K0) row_sums[i] += left_tile[i][c]; \
  multiply_tiles(left_tile, right_tile, count, terms)
#endif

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

  Row own_rows[M0];
  open_left(ARGUMENTS, own_rows, first_row);
  Right right = open_right(ARGUMENTS, batch, column_block);
  const int last_column = last_column_of(ARGUMENTS, column_block);
  Sums sums;
  int row_sums[M0];
  EACH(i, M0) row_sums[i] = 0;
#if DOT
  SingleSums singles;
  CLEAR_SINGLE(singles);
#else
  Terms terms;
  CLEAR(sums);
  CLEAR(terms);
#endif
  const int steps = (uint)channels / K0;
  NO_UNROLL for (uint tap = 0; tap < TAPS; ++tap) {
    Run runs[M0];
    seek_left(ARGUMENTS, own_rows, batch, first_row, tap, runs);
    FOR_STEPS(UNROLL_BY(UNROLLED_STEPS), steps, terms, sums) {
      MULTIPLY_STEP(K0);
      advance_left(ARGUMENTS, runs);
      right = advanced_right(ARGUMENTS, right, K0);
    }
#if HAS_TAIL
    const int tail = (uint)channels % K0;
    if (tail > 0) {
      MULTIPLY_STEP(tail);
      right = advanced_right(ARGUMENTS, right, tail);
    }
#endif
#if SETTLES_STRETCHES
    if (tap % STRETCH_TAPS == STRETCH_TAPS - 1) settle(terms, sums);
#endif
  }
#if DOT
  if (FLIPS_B) undo_flip(row_sums, singles);
  join_sums(singles, sums);
#else
  if (!SETTLES_STRETCHES || TAPS % STRETCH_TAPS != 0) settle(terms, sums);
#endif
#if HAS_B_ZERO
  EACH_VECTOR(i, v) {
    const int row = min(first_row + (int)i, rows - 1);
    const int column = column_block * N0 + (int)v * WIDTH;
    if (column < columns) sums[i][v] -= row_sums[i] * B_ZEROS(batch, row, column);
  }
#endif
  store_sums(ARGUMENTS, sums, batch, first_row, column_block * N0);
}
