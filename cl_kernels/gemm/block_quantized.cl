// A product with block-quantized weights, which are widened only in registers. `words` is
// [columns / PANEL][words of a column][PANEL]; a word holds K0 unsigned levels of one column, the
// first in its lowest bits, and each block starts a new word. A step is STEP_WORDS of one block.
//
// Defines:   WORD, PANEL, STEP_WORDS, UNROLLS_WORDS, HAS_TAIL
// Arguments: words, block_size, steps, block_steps/
// Hooks:     load_scale(block, column), load_zero(block, column)
// Also:      those of include/gemm/slices.cl

#include "include/gemm/slices.cl"

#define LEVEL_BITS (32 / K0)
#if UNROLLS_WORDS
#define WORD_LOOP UNROLL
#else
#define WORD_LOOP NO_UNROLL
#endif

KERNEL {
  BIND_ARGUMENTS;
  const Share share = own_share(ARGUMENTS);
  const int column = share.column_block * N0;
  __global const uint* own_words =
      words + column / PANEL * (steps * STEP_WORDS * PANEL) + column % PANEL;
  Left left;
  Sums sums[M0];
  open_left(ARGUMENTS, &left, share.batch, share.first_row);
  seek_left(ARGUMENTS, &left, 0);
  clear_sums(sums);

  NO_UNROLL for (int step = share.slice; step < steps; step += SLICES) {
    int block = step;
    TAKE_DIGIT(step_in_block, block, block_steps);
    const SUM_V scale = load_scale(block, column, columns - column, 0);
    const SUM_V zero = load_zero(block, column, columns - column, 0);
    const int block_end = min((block + 1) * block_size, channels);
    WORD_LOOP for (int w = 0; w < STEP_WORDS; ++w) {
      const int k = block * block_size + (step_in_block * STEP_WORDS + w) * K0;
      const WORD_V word = *(__global const WORD_V*)(own_words + (step * STEP_WORDS + w) * PANEL);
      LeftRun tile[M0];
      load_left(ARGUMENTS, &left, k, HAS_TAIL ? block_end - k : K0, tile);
      EACH(c, K0) {
        const SUM_V level = TO_SUMS(word >> (c * LEVEL_BITS) & ((1 << LEVEL_BITS) - 1));
        const SUM_V weights = (level - zero) * scale;
        EACH(i, M0) sums[i].vectors[0] += tile[i].lanes[c] * weights;
      }
    }
  }
  ADD_SLICES(share, sums);
  if (share.stores) store_sums(ARGUMENTS, sums, share.batch, share.first_row, column);
}
