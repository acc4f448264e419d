// For products in registers: a work-item's M0 rows of `a`, read K0 channels at a time, and its
// M0 x N0 sums, which are vectors of WIDTH columns.
//
// Defines:   M0, N0, K0, SUM, WIDTH, A_VALUE, A_STORED_V, RUN_WIDTH, IS_HALF, A_ALONG, A_STEP,
//            A_ALIGNED, TAPS, UNROLLS_STORES
// Arguments: channels; in a convolution padding (a run of channels)
// Also:      those of include/gemm/locate_rows.cl and include/gemm/epilogue.cl

#include "include/gemm/epilogue.cl"
#include "include/gemm/locate_rows.cl"

// The direction in which an operand's elements are neighbours in memory.
#define ALONG_CHANNELS 0
#define ALONG_ROWS 1
#define ALONG_COLUMNS 2
#define ALONG_NEITHER 3

#define VECTORS (N0 / WIDTH)
#define RUN_VECTORS (K0 / RUN_WIDTH)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); ++i)
#define TO_SUMS(vector) JOIN(convert_, SUM_V)(vector)

#if UNROLLS_STORES
#define STORE_LOOP UNROLL
#else
#define STORE_LOOP NO_UNROLL
#endif

#if IS_HALF
#define from_half1 from_half
#define DECODED(width, bits) JOIN(from_half, width)(bits)
#else
#define DECODED(width, bits) (bits)
#endif

#if A_ALIGNED
#define A_VECTOR(pointer) DECODED(RUN_WIDTH, *(__global const A_STORED_V*)(pointer))
#else
#define A_VECTOR(pointer) DECODED(RUN_WIDTH, VLOAD(RUN_WIDTH, pointer))
#endif

typedef union {
  A_VALUE lanes[K0];
  A_VALUE_V vectors[RUN_VECTORS];
} LeftRun;

typedef union {
  SUM lanes[N0];
  SUM_V vectors[VECTORS];
} Sums;

typedef struct {
  __global const A_STORED* matrix;
  Row rows[M0];
  // Each row's channels at the present tap.
  __global const A_STORED* runs[M0];
  bool has_every_row;
} Left;

// Rows past the end repeat the last one.
INLINE void open_left(PARAMETERS, Left* left, int batch, int first_row) {
  left->matrix = a + a_batch(batch);
  left->has_every_row = first_row + M0 <= rows;
  EACH(i, M0) set_row(&left->rows[i], locate_row(ARGUMENTS, min(first_row + i, rows - 1)));
}

INLINE void seek_left(PARAMETERS, Left* left, int tap_index) {
  const Tap tap = locate_tap(ARGUMENTS, tap_index);
  EACH(i, M0) {
    int offset;
    const bool inside = locate_run(ARGUMENTS, left->rows[i], tap, &offset);
#if ROWS_FROM == DENSE
    left->runs[i] = left->matrix + offset;
#else
    left->runs[i] = inside ? left->matrix + offset : padding;
#endif
  }
}

// Channels k to k + K0 of each row. Those from `count` on are 0 and are not read.
INLINE void load_left(PARAMETERS, const Left* left, int k, int count, LeftRun* tile) {
#if A_ALONG == ALONG_CHANNELS
  if (count >= K0) {
    EACH(i, M0) {
      EACH(v, RUN_VECTORS) tile[i].vectors[v] = A_VECTOR(left->runs[i] + k + v * RUN_WIDTH);
    }
    return;
  }
#elif A_ALONG == ALONG_ROWS
  if (count >= K0 && left->has_every_row) {
    EACH(c, K0) {
      A_VALUE column[M0];
      VSTORE(M0, DECODED(M0, VLOAD(M0, left->runs[0] + (k + c) * A_STEP)), column);
      EACH(i, M0) tile[i].lanes[c] = column[i];
    }
    return;
  }
#endif
  EACH(i, M0) {
    EACH(c, K0) tile[i].lanes[c] = c < count ? DECODED(1, left->runs[i][(k + c) * A_STEP]) : 0;
  }
}

INLINE void clear_sums(Sums* sums) { EACH(i, M0) EACH(v, VECTORS) sums[i].vectors[v] = 0; }

// Stores those that lie inside the matrix.
INLINE void store_sums(PARAMETERS, const Sums* sums, int batch, int first_row, int first_column) {
  // Indexing `sums` itself by a variable would keep it out of registers all along.
  SUM_V results[M0 * VECTORS];
  EACH(i, M0) EACH(v, VECTORS) results[i * VECTORS + v] = sums[i].vectors[v];
  STORE_LOOP for (int i = 0; i < M0 * VECTORS; ++i) {
    const int row = first_row + i / VECTORS;
    const int column = first_column + i % VECTORS * WIDTH;
    if (row < rows && column < columns) STORE_SUMS(batch, row, column, results[i]);
  }
}
