// For products of few rows: SLICES work-items of a group share the channels of one block of sums.
//
// Defines:   SLICES, SLICES_ARE_NEIGHBOURS, SUMS_ARE_FLOATS
// Arguments: row_blocks/, column_groups/
// Also:      those of include/gemm/left.cl and include/subgroup.cl

#include "include/combine.cl"
#include "include/gemm/left.cl"
#include "include/subgroup.cl"

#define GROUP_BLOCKS (GROUP_SIZE / SLICES)
// Neighbouring work-items should read neighbouring memory.
#define SLICE_STRIDE (SLICES_ARE_NEIGHBOURS ? 1 : GROUP_BLOCKS)
#define BLOCK_STRIDE (SLICES_ARE_NEIGHBOURS ? SLICES : 1)

// Declares slice, batch, first_row, column_block and stores. A work-item past the last block of
// columns repeats it, to reach the barriers, and does not store.
#define DECLARE_SHARE                                                                        \
  int batch = get_group_id(0);                                                               \
  TAKE_DIGIT(row_block, batch, row_blocks);                                                  \
  TAKE_DIGIT(column_group, batch, column_groups);                                            \
  const uint item = get_local_id(0);                                                         \
  const int slice = item / SLICE_STRIDE % SLICES;                                            \
  const int first_row = row_block * M0;                                                      \
  const int wanted_block = column_group * GROUP_BLOCKS + item / BLOCK_STRIDE % GROUP_BLOCKS; \
  const int column_block = min(wanted_block, (columns - 1) / N0);                            \
  const bool stores = slice == 0 && wanted_block == column_block

#if SLICES == 1
#define ADD_SLICES(sums)
#else
// Gives every slice the totals. Only for the kernel function itself.
#define ADD_SLICES(sums)                     \
  __local SUM partial[M0 * N0 * GROUP_SIZE]; \
  add_slices(partial, sums)

#if SUMS_ARE_FLOATS
DEFINE_LANE_FOLD(add_over_slices, SUM, ADD, FLOAT_SUM)
#else
DEFINE_LANE_FOLD(add_over_slices, SUM, ADD, OF_ANY_TYPE)
#endif

INLINE void add_slices(__local SUM* partial, Sums sums) {
  SUM values[M0 * N0];
  EACH_VECTOR(i, v) {
    const SUM_V vector = sums[i][v];
    SPREAD(WIDTH, values, i * N0 + v * WIDTH, vector);
  }
  add_over_slices(values, M0 * N0, SLICES, SLICE_STRIDE, partial);
  EACH_VECTOR(i, v) sums[i][v] = (SUM_V)(GATHER(WIDTH, values, i * N0 + v * WIDTH));
}
#endif
