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

typedef struct {
  int slice;
  int batch;
  int first_row;
  // A work-item past the last block repeats it, to reach the barriers, and does not store.
  int column_block;
  bool stores;
} Share;

INLINE Share own_share(PARAMETERS) {
  const int item = get_local_id(0);
  int batch = get_group_id(0);
  TAKE_DIGIT(row_block, batch, row_blocks);
  TAKE_DIGIT(column_group, batch, column_groups);
  const int slice = item / SLICE_STRIDE % SLICES;
  const int block = column_group * GROUP_BLOCKS + item / BLOCK_STRIDE % GROUP_BLOCKS;
  const int last = (columns - 1) / N0;
  const Share share = {slice, batch, row_block * M0, min(block, last), slice == 0 && block <= last};
  return share;
}

#if SLICES == 1
#define ADD_SLICES(share, sums)
#else
// Leaves the totals in slice 0. Only for the kernel function itself.
#define ADD_SLICES(share, sums)              \
  __local SUM partial[M0 * N0 * GROUP_SIZE]; \
  add_slices(partial + get_local_id(0), share.slice, sums)

INLINE void add_slices(__local SUM* own, int slice, Sums* sums) {
  EACH(i, M0) EACH(j, N0) own[(i * N0 + j) * GROUP_SIZE] = sums[i].lanes[j];
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int distance = SLICES / 2; distance > 0; distance /= 2) {
    if (slice < distance) {
      EACH(i, M0 * N0) own[i * GROUP_SIZE] += own[i * GROUP_SIZE + distance * SLICE_STRIDE];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  EACH(i, M0) EACH(j, N0) sums[i].lanes[j] = own[(i * N0 + j) * GROUP_SIZE];
}
#endif
