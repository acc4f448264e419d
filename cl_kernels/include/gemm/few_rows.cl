// What gemm/few_rows.cl and gemm/few_rows_mma.cl share: the weights of a step, and the results.
// Weights of 16 or 32 BITS are floats, as [column][channel].
//
// Defines:   M0, SLICES, DEPTH, STAGED_STEPS, GATED, NORMALIZES; up to 8 BITS BLOCK_STEPS
// Arguments: rows, columns, steps, column_words, row_blocks/; up to 8 BITS blocks, scales; with
//            HAS_ZEROS zeros; with NORMALIZES epsilon; with GATED gate_scales, gate_zeros likewise
// Hooks:     load_a(row, channel), store(row, column); with NORMALIZES apply_gain(row, channel);
//            with GATED own_factor and gate_factor of (row, column), whose product is stored
// Also:      those of include/gemm/levels.cl

#include "include/gemm/levels.cl"
#include "include/private_arrays.cl"

#define ITEM ((int)get_local_id(0))
#define IS_QUANTIZED (BITS <= 8)
#define STEP_LOADS (BITS / 4)
#define TEAMS (GROUP_SIZE / (4 * SLICES))
#define PANELS (TEAMS / (1 + GATED))
#define IS_GATE (GATED && ITEM >= GROUP_SIZE / 2)

// Declares the group's first_row and first_column, and the first of a work-item's four columns.
// Those past the last columns repeat them, to reach the barriers.
#define FIND_OWN_RESULTS(quad)                                                                  \
  int column_group = get_group_id(0);                                                           \
  TAKE_DIGIT(row_block, column_group, row_blocks);                                              \
  const int first_row = row_block * M0;                                                         \
  const int first_column = column_group * PANELS * PANEL;                                       \
  const int column =                                                                            \
      min(first_column + ITEM / (4 * SLICES) % PANELS * PANEL + (quad)*4, (columns - 1) & -4) & \
      INT_MAX

// As loaded: widening any of it would wait for the memory.
typedef struct {
  uint4 words[STEP_LOADS];
  JOIN(SCALE, 4) scales;
  JOIN(ZERO, 4) zeros;
} Step;

#if IS_QUANTIZED
#define WORD_AT(step, i) \
  (column / PANEL * column_words + (step)*STEP_LOADS + (i)) * PANEL + column % PANEL
#else
#define WORD_AT(step, i) \
  min(column + (i) % 4, columns - 1) * column_words + (step)*STEP_LOADS + (i) / 4 * 4
#endif

// Word i of column j.
#define OWN_WORD(i)                                      \
  (j < 2   ? j < 1 ? step->words[i].x : step->words[i].y \
   : j < 3 ? step->words[i].z                            \
           : step->words[i].w)

#if GATED
#define OWN(name) (IS_GATE ? gate_##name : name)
#else
#define OWN(name) name
#endif

INLINE void load_scales(PARAMETERS, Step* into, int column, int step) {
#if IS_QUANTIZED
  const int at =
      (column / PANEL * blocks + (int)((uint)step / BLOCK_STEPS)) * PANEL + column % PANEL;
  into->scales = *(__global const JOIN(SCALE, 4)*)(OWN(scales) + at);
#if HAS_ZEROS
  into->zeros = *(__global const JOIN(ZERO, 4)*)(OWN(zeros) + at);
#endif
#endif
}

INLINE float add_up(__local const float* terms, int count, int stride) {
  float sum = 0;
  UNROLL_BY(8) for (int i = 0; i < count; ++i) sum += terms[i * stride];
  return sum;
}

// Of the group's column j. `partial` has a panel of sums for every `folded` slices.
INLINE void store_sum(PARAMETERS, __local const float* partial, int folded, float factor, int row,
                      int first_column, int j) {
  __local const float* terms = partial + j / PANEL * (SLICES / folded * PANEL) + j % PANEL;
  float sum = add_up(terms, SLICES / folded, PANEL) * factor;
#if GATED
  const float gate = add_up(terms + GROUP_SIZE / folded * 2, SLICES / folded, PANEL) * factor;
  sum =
      own_factor(row, first_column + j, sum, 1, 0) * gate_factor(row, first_column + j, gate, 1, 0);
#endif
  store(row, first_column + j, sum, 1);
}
