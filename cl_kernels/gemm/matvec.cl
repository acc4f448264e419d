// A product of few rows, whose time goes into reading `b` once.
//
// Defines:   SUM_RUN (a vector of K0), KEEPS_LANES, HAS_TAIL, UNROLLED_STEPS
// Also:      those of include/gemm/right.cl and include/gemm/slices.cl

#include "include/gemm/right.cl"
#include "include/gemm/slices.cl"

#if B_ALONG == ALONG_CHANNELS
#define TO_RUN(run) JOIN(convert_, SUM_RUN_V)(run)

// With KEEPS_LANES each sum stays a vector along the channels until the end.
#if KEEPS_LANES
typedef SUM_RUN_V Partial;

INLINE Partial add_run(Partial partial, A_VALUE left[K0], B_VALUE right[K0]) {
  return partial +
         TO_RUN((A_VALUE_V)(GATHER(K0, left, 0))) * TO_RUN((B_RUN_V)(GATHER(K0, right, 0)));
}

INLINE SUM total_of(Partial partial) {
  SUM lanes[K0];
  SPREAD(K0, lanes, 0, partial);
  SUM total = 0;
  EACH(c, K0) total += lanes[c];
  return total;
}
#else
typedef SUM Partial;

INLINE Partial add_run(Partial partial, A_VALUE left[K0], B_VALUE right[K0]) {
  EACH(c, K0) partial += (SUM)left[c] * (SUM)right[c];
  return partial;
}

INLINE SUM total_of(Partial partial) { return partial; }
#endif

typedef Partial Partials[M0][N0];

INLINE void multiply_step(PARAMETERS, Run runs[M0], Right right, int last_column, int k, int count,
                          Partials partials) {
  LeftTile left_tile;
  load_left(ARGUMENTS, runs, k, count, left_tile);
  EACH(j, N0) {
    B_VALUE run[K0];
    load_right_run(ARGUMENTS, right, min((int)j, last_column), k, count, run);
    EACH(i, M0) partials[i][j] = add_run(partials[i][j], left_tile[i], run);
  }
}

INLINE void add_lanes(Partials partials, Sums sums) {
  SingleSums singles;
  EACH(i, M0) EACH(j, N0) singles[i][j] = total_of(partials[i][j]);
  join_sums(singles, sums);
}
#else
INLINE void multiply_step(PARAMETERS, Run runs[M0], Right right, int last_column, int k, int count,
                          Terms terms) {
  LeftTile left_tile;
  RightTile right_tile;
  load_left(ARGUMENTS, runs, k, count, left_tile);
  load_right(ARGUMENTS, right, last_column, k, count, right_tile);
  multiply_tiles(left_tile, right_tile, count, terms);
}
#endif

INLINE void ending(ENDING_PARAMETERS, Sums sums, int batch, int first_row, int first_column) {
  BIND_ENDING;
  store_sums(ARGUMENTS, sums, batch, first_row, first_column);
}
#define CALL_ENDING(function) function(ENDING_ARGUMENTS, sums, batch, first_row, column_block* N0)

KERNEL {
  BIND_ARGUMENTS;
  DECLARE_SHARE;
  Row own_rows[M0];
  Run runs[M0];
  open_left(ARGUMENTS, own_rows, first_row);
  seek_left(ARGUMENTS, own_rows, batch, first_row, 0, runs);
  const Right right = open_right(ARGUMENTS, batch, column_block);
  const int last_column = last_column_of(ARGUMENTS, column_block);
  Sums sums;
#if B_ALONG == ALONG_CHANNELS
  Partials partials;
  CLEAR_SINGLE(partials);
#else
  Terms partials;
  CLEAR(partials);
#endif

  int k = slice * K0;
  // Several loads in flight hide the memory's latency.
  UNROLL_BY(UNROLLED_STEPS) for (; k + K0 <= channels; k += SLICES * K0) {
    multiply_step(ARGUMENTS, runs, right, last_column, k, K0, partials);
  }
#if HAS_TAIL
  if (k < channels) multiply_step(ARGUMENTS, runs, right, last_column, k, channels - k, partials);
#endif
#if B_ALONG == ALONG_CHANNELS
  add_lanes(partials, sums);
#else
  CLEAR(sums);
  settle(partials, sums);
#endif
  ADD_SLICES(sums);
  if (!stores) return;
  CALL_ENDING(ending);
}
