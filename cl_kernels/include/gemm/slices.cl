// For products of few rows: SLICES work-items of a group share the channels of one block of sums.
//
// Defines:   SLICES, SLICES_ARE_NEIGHBOURS
// Arguments: row_blocks/, column_groups/
// Also:      those of include/gemm/left.cl

#include "include/gemm/left.cl"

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
#define ADD_SLICES(slice, sums)
#else
// Leaves the totals in slice 0. Only for the kernel function itself.
#define ADD_SLICES(slice, sums)                     \
  __local SUM_V partial[M0 * VECTORS * GROUP_SIZE]; \
  add_slices(partial + get_local_id(0), slice, sums)

INLINE void add_slices(__local SUM_V* own, int slice, Sums sums) {
  EACH_VECTOR(i, v) own[(i * VECTORS + v) * GROUP_SIZE] = sums[i][v];
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int distance = SLICES / 2; distance > 0; distance /= 2) {
    if (slice < distance) {
      EACH(i, M0 * VECTORS) own[i * GROUP_SIZE] += own[i * GROUP_SIZE + distance * SLICE_STRIDE];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  EACH_VECTOR(i, v) sums[i][v] = own[(i * VECTORS + v) * GROUP_SIZE];
}
#endif
