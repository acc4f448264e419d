// A work-item's M0 x N0 sums, as vectors of WIDTH columns, and the tiles that a step adds to them.
//
// Products are added up as `Terms`, which are halves with MULTIPLIES_HALVES, and then settled into
// `Sums`: at the end, and with SETTLES_STRETCHES also before they pass LONGEST_HALF_SUM.
//
// A_VALUE is a vector of RUN_WIDTH, and the other types are vectors of WIDTH.
//
// Defines:   M0, N0, K0, WIDTH, SUM, TERM, A_VALUE, B_VALUE, MULTIPLIES_HALVES, SETTLES_STRETCHES,
//            LONGEST_HALF_SUM, HAS_TAIL, UNROLLS_STORES
// Arguments: rows
// Also:      those of include/gemm/epilogue.cl

#include "include/gemm/epilogue.cl"
#include "include/private_arrays.cl"

#define VECTORS (N0 / WIDTH)
#define EACH_VECTOR(i, v) EACH(i, M0) EACH(v, VECTORS)
#define TO_SUMS(vector) JOIN(convert_, SUM_V)(vector)

typedef A_VALUE LeftTile[M0][K0];
typedef B_VALUE_V RightTile[K0][VECTORS];
typedef TERM_V Terms[M0][VECTORS];
typedef SUM_V Sums[M0][VECTORS];
// For instructions that add to one sum at a time.
typedef SUM SingleSums[M0][N0];

#define CLEAR(sums) EACH_VECTOR(i, v) sums[i][v] = 0
#define CLEAR_SINGLE(singles) EACH(i, M0) EACH(j, N0) singles[i][j] = 0

INLINE void join_sums(SingleSums singles, Sums sums) {
  EACH_VECTOR(i, v) sums[i][v] = (SUM_V)(GATHER(WIDTH, singles[i], v * WIDTH));
}

// Adds the outer products of the first `count` channels.
INLINE void multiply_tiles(LeftTile left, RightTile right, int count, Terms terms) {
  EACH(c, K0) {
    if (c >= count) continue;
    EACH(v, VECTORS) {
      const TERM_V weights = JOIN(convert_, TERM_V)(right[c][v]);
      EACH(i, M0) terms[i][v] += (TERM)left[i][c] * weights;
    }
  }
}

INLINE void settle(Terms terms, Sums sums) {
  EACH_VECTOR(i, v) {
    sums[i][v] = SETTLES_STRETCHES ? sums[i][v] + TO_SUMS(terms[i][v]) : TO_SUMS(terms[i][v]);
    terms[i][v] = 0;
  }
}

// A loop over `steps`. After it and any tail, the terms must be settled.
#if SETTLES_STRETCHES
#define STRETCH_STEPS (LONGEST_HALF_SUM / K0 - HAS_TAIL)

// Makes room for the stretch that starts at `step`, and gives its length.
INLINE int start_stretch(int step, int steps, Terms terms, Sums sums) {
  if (step > 0) settle(terms, sums);
  return min(steps - step, STRETCH_STEPS);
}
#define FOR_STEPS(unrolling, steps, terms, sums)                    \
  NO_UNROLL for (int step = 0; step < steps; step += STRETCH_STEPS) \
      unrolling for (int to_go = start_stretch(step, steps, terms, sums); to_go != 0; --to_go)
#else
#define FOR_STEPS(unrolling, steps, terms, sums) unrolling for (int step = 0; step < steps; ++step)
#endif

INLINE void store_inside(PARAMETERS, SUM_V vector, int batch, int row, int column) {
  if (row < rows && column < columns) STORE_SUMS(batch, row, column, vector);
}

INLINE void store_sums(PARAMETERS, Sums sums, int batch, int first_row, int first_column) {
#if UNROLLS_STORES || IN_CHAIN
  EACH_VECTOR(i, v) {
    store_inside(ARGUMENTS, sums[i][v], batch, first_row + (int)i, first_column + (int)v * WIDTH);
  }
#else
  // Indexing `sums` itself by a variable would keep it out of registers all along.
  SUM_V results[M0 * VECTORS];
  EACH_VECTOR(i, v) results[i * VECTORS + v] = sums[i][v];
  NO_UNROLL for (int i = 0; i < M0 * VECTORS; ++i) {
    store_inside(ARGUMENTS, results[i], batch, first_row + i / VECTORS,
                 first_column + i % VECTORS * WIDTH);
  }
#endif
}
