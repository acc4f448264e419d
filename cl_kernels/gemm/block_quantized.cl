// A product with block-quantized weights, which are widened only in registers. A work-item makes
// M0 x N0 results, step_words words of one block at a step and RUN channels at a time. SLICES
// work-items of a group take turns with the steps, and add their sums in local memory.
//
// Defines:   M0, N0, SLICES, HAS_TAIL, MULTIPLIES_HALVES, FACTOR (a vector of N0)
// Arguments: rows, columns, channels, block_size, blocks, step_words, word_runs, scales,
//            block_steps/, row_blocks/; with HAS_ZEROS zeros
// Hooks:     load_a(row, channel), load_words(word), store(row, column)
// Also:      those of include/gemm/levels.cl

#include "include/gemm/levels.cl"
#include "include/private_arrays.cl"

#define RUN 4
#define SUMS JOIN(float, N0)
#define WORDS JOIN(uint, N0)
#define GROUP_BLOCKS (GROUP_SIZE / SLICES)
#define OWN_SCALES WIDEN_SCALES(N0, *(__global const JOIN(SCALE, N0)*)(scales + at))

// Level c of each word, times `scale`, plus `offset`.
INLINE FACTOR_V weights_of(WORDS words, int c, FACTOR_V scale, FACTOR_V offset) {
#if MULTIPLIES_HALVES
  const JOIN(ushort, N0) halves = JOIN(convert_ushort, N0)(words >> c % 2 * 16);
  const JOIN(ushort, N0) levels = halves >> (ushort)LEVEL_PLACE(c) & (ushort)LEVEL_MASK;
#else
  // Signed, because CPUs convert those in one instruction.
  const JOIN(int, N0) levels =
      JOIN(as_int, N0)(words >> (c % 2 * 16 + LEVEL_PLACE(c)) & LEVEL_MASK);
#endif
  return JOIN(convert_, FACTOR_V)(levels) * scale + offset;
}

KERNEL {
  BIND_ARGUMENTS;
  int column_group = get_group_id(0);
  TAKE_DIGIT(row_block, column_group, row_blocks);
  const int item = get_local_id(0);
  const int own_column = (column_group * GROUP_BLOCKS + item % GROUP_BLOCKS) * N0;
  // Work-items past the last columns repeat them, to reach the barrier.
  const int column = min(own_column, (columns - 1) & -N0);
  const int first_row = row_block * M0;
  const int steps = blocks * block_steps;
  const int first_word = column / PANEL * (steps * step_words * PANEL) + column % PANEL;
  SUMS sums[M0];
  EACH(i, M0) sums[i] = 0;

  NO_UNROLL for (int step = item / GROUP_BLOCKS; step < steps; step += SLICES) {
    int block = step;
    TAKE_DIGIT(step_in_block, block, block_steps);
    const int at = (column / PANEL * blocks + block) * PANEL + column % PANEL;
#if HAS_ZEROS
    const SUMS zero = WIDEN_ZEROS(N0, *(__global const JOIN(ZERO, N0)*)(zeros + at));
#else
    const SUMS zero = MIDDLE_LEVEL;
#endif
#if MULTIPLIES_HALVES
    // A step is summed in half, with levels of about 1. Its scale, which may be tiny, comes last.
    const FACTOR_V scale = (FACTOR)(1.0f / MIDDLE_LEVEL);
    const FACTOR_V offset = JOIN(convert_, FACTOR_V)(zero * (-1.0f / MIDDLE_LEVEL));
    FACTOR_V own[M0];
    EACH(i, M0) own[i] = 0;
#else
    const SUMS scale = OWN_SCALES;
    const SUMS offset = -zero * scale;
    SUMS* const own = sums;
#endif
    const int end = min((block + 1) * block_size, channels);
    int k = block * block_size + step_in_block * step_words * WORD_LEVELS;
    // Mesa would unroll these loops if it knew their lengths, and then run out of registers.
    NO_UNROLL for (int w = 0; w < step_words; ++w) {
      WORDS words = load_words(first_word + (step * step_words + w) * PANEL, N0, 0);
      NO_UNROLL for (int run = 0; run < word_runs; ++run, k += RUN, words >>= 2 * BITS) {
        if (HAS_TAIL && k >= end) continue;
        JOIN(FACTOR, 4) x[M0];
        EACH(i, M0)
        x[i] = load_a(min(first_row + (int)i, rows - 1), k, HAS_TAIL ? end - k : RUN, 0);
#define ADD_CHANNEL(c)                                            \
  {                                                               \
    const FACTOR_V weights = weights_of(words, c, scale, offset); \
    EACH(i, M0) own[i] += x[i].s##c * weights;                    \
  }
        ADD_CHANNEL(0) ADD_CHANNEL(1) ADD_CHANNEL(2) ADD_CHANNEL(3);
      }
    }
#if MULTIPLIES_HALVES
    const SUMS factor = OWN_SCALES * MIDDLE_LEVEL;
    EACH(i, M0) sums[i] += JOIN(convert_, SUMS)(own[i]) * factor;
#endif
  }

#if SLICES > 1
  __local SUMS partial[M0][GROUP_SIZE];
  EACH(i, M0) partial[i][item] = sums[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item >= GROUP_BLOCKS) return;
  NO_UNROLL for (int slice = 1; slice < SLICES; ++slice) {
    EACH(i, M0) sums[i] += partial[i][item + slice * GROUP_BLOCKS];
  }
#endif
  EACH(i, M0) {
    if (first_row + (int)i < rows && own_column < columns)
      store(first_row + (int)i, column, sums[i], columns - column);
  }
}
