// A product of few rows, whose time goes into reading `b` once.
//
// Defines:   SUM_RUN (a vector of K0), HAS_TAIL
// Also:      those of include/gemm/right.cl and include/gemm/slices.cl

#include "include/gemm/right.cl"
#include "include/gemm/slices.cl"

#if B_ALONG == ALONG_CHANNELS
// Each sum stays a vector along the channels until the end.
typedef union {
  SUM lanes[K0];
  SUM_RUN_V vector;
} Partial;
#define PARTIALS (M0 * N0)
#define TO_PARTIAL(run) JOIN(convert_, SUM_RUN_V)(run.vectors[0])

INLINE void multiply_step(PARAMETERS, const Left* left, const Right* right, int k, int count,
                          Partial* partials) {
  LeftRun left_tile[M0];
  load_left(ARGUMENTS, left, k, count, left_tile);
  EACH(j, N0) {
    RightRun run;
    load_right_run(ARGUMENTS, right, j, k, count, &run);
    EACH(i, M0) partials[i * N0 + j].vector += TO_PARTIAL(left_tile[i]) * TO_PARTIAL(run);
  }
}
#else
INLINE void multiply_step(PARAMETERS, const Left* left, const Right* right, int k, int count,
                          Sums* sums) {
  LeftRun left_tile[M0];
  RightRow right_tile[K0];
  load_left(ARGUMENTS, left, k, count, left_tile);
  load_right(ARGUMENTS, right, k, count, right_tile);
  multiply_tiles(left_tile, right_tile, count, sums);
}
#endif

KERNEL {
  BIND_ARGUMENTS;
  const Share share = own_share(ARGUMENTS);
  Left left;
  Right right;
  Sums sums[M0];
  open_left(ARGUMENTS, &left, share.batch, share.first_row);
  seek_left(ARGUMENTS, &left, 0);
  open_right(ARGUMENTS, &right, share.batch, share.column_block);
  clear_sums(sums);
#if B_ALONG == ALONG_CHANNELS
  Partial partials[PARTIALS];
  EACH(i, PARTIALS) partials[i].vector = 0;
#else
  Sums* const partials = sums;
#endif

  int k = share.slice * K0;
  // Several loads in flight hide the memory's latency.
  UNROLL_BY(4) for (; k + K0 <= channels; k += SLICES * K0) {
    multiply_step(ARGUMENTS, &left, &right, k, K0, partials);
  }
#if HAS_TAIL
  if (k < channels) multiply_step(ARGUMENTS, &left, &right, k, channels - k, partials);
#endif
#if B_ALONG == ALONG_CHANNELS
  EACH(i, M0) EACH(j, N0) EACH(c, K0) sums[i].lanes[j] += partials[i * N0 + j].lanes[c];
#endif
  ADD_SLICES(share, sums);
  if (share.stores) {
    store_sums(ARGUMENTS, sums, share.batch, share.first_row, share.column_block * N0);
  }
}
