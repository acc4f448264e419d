// For products in registers: a work-item's M0 rows of `a`, read K0 channels at a time.
//
// Defines:   A_STORED_V, RUN_WIDTH, IS_HALF, A_ALONG, A_STEP,
//            A_ALIGNED, A_IN_IMAGE, TAPS
// Arguments: channels; with A_IN_IMAGE a_texels; in a convolution padding (a run of channels)
// Also:      those of include/gemm/locate_rows.cl and include/gemm/sums.cl

#include "include/gemm/locate_rows.cl"
#include "include/gemm/sums.cl"
#include "intrinsics/scalar.cl"

// The direction in which an operand's elements are neighbours in memory.
#define ALONG_CHANNELS 0
#define ALONG_ROWS 1
#define ALONG_COLUMNS 2
#define ALONG_NEITHER 3
// Four channels, and then the columns.
#define ALONG_QUADS 4

#define RUN_VECTORS (K0 / RUN_WIDTH)

#if MULTIPLIES_HALVES
#define as_half1 as_half
#define DECODED(width, bits) JOIN(as_half, width)(bits)
#elif IS_HALF
#define from_half1 from_half
#define DECODED(width, bits) JOIN(from_half, width)(bits)
#else
#define DECODED(width, bits) (bits)
#endif

// Where a row's channels start at the present tap.
#if A_IN_IMAGE
typedef int Run;
#else
typedef __global const A_STORED* Run;
#endif

// Rows past the end repeat another.
INLINE void open_left(PARAMETERS, Row own_rows[M0], int first_row) {
  // Those are read as one vector, which must start at a whole block.
  if (A_ALONG == ALONG_ROWS) first_row = min(first_row, rows - M0);
  EACH(i, M0) own_rows[i] = locate_row(ARGUMENTS, min(first_row + (int)i, rows - 1));
}

#if A_IN_IMAGE
// Only for dense rows of floats in whole steps. A run is the number of a texel.
INLINE void seek_left(PARAMETERS, Row own_rows[M0], int batch, int first_row, int tap_index,
                      Run runs[M0]) {
  const Tap tap = locate_tap(ARGUMENTS, tap_index);
  EACH(i, M0) {
    int offset;
    locate_run(ARGUMENTS, own_rows[i], tap, &offset);
    runs[i] = a_texels_first + ((a_batch(batch) + offset) >> 2);
  }
}

INLINE void advance_left(PARAMETERS, Run runs[M0]) { EACH(i, M0) runs[i] += K0 / 4; }

INLINE void load_left(PARAMETERS, Run runs[M0], int k, int count, LeftTile tile) {
  EACH(i, M0) EACH(v, K0 / 4) {
#if MULTIPLIES_HALVES
    const half4 texel = read_imageh(a_texels, runs[i] + (k >> 2) + (int)v);
#else
    const float4 texel = read_imagef(a_texels, runs[i] + (k >> 2) + (int)v);
#endif
    SPREAD(4, tile[i], v * 4, texel);
  }
}
#else
INLINE void seek_left(PARAMETERS, Row own_rows[M0], int batch, int first_row, int tap_index,
                      Run runs[M0]) {
  const Run matrix = a + a_batch(batch);
  const Tap tap = locate_tap(ARGUMENTS, tap_index);
  EACH(i, M0) {
#if ROWS_FROM == INDIRECT
    // Not from own_rows, which would each hold a register between taps.
    int entry = tap.OFFSET + first_row + (int)i;
    KEEP_SCALAR(entry);
    const int offset = table[min(entry, TAPS * rows - 1)];
    const bool inside = offset >= 0;
#else
    int offset;
    const bool inside = locate_run(ARGUMENTS, own_rows[i], tap, &offset);
#endif
#if ROWS_FROM == DENSE
    runs[i] = matrix + offset;
#else
    runs[i] = inside ? matrix + offset : padding;
#endif
    KEEP_SCALAR(runs[i]);
  }
}

INLINE void advance_left(PARAMETERS, Run runs[M0]) { EACH(i, M0) runs[i] += K0 * A_STEP; }

// RUN_WIDTH channels from k on, as they are stored.
INLINE A_STORED_V read_run(Run run, int k) {
#if A_ALIGNED
  return *(__global const A_STORED_V*)(run + k);
#else
  return VLOAD(RUN_WIDTH, run + k);
#endif
}

// Channels k to k + K0 of each row. Those from `count` on are 0 and are not read.
INLINE void load_left(PARAMETERS, Run runs[M0], int k, int count, LeftTile tile) {
#if A_ALONG == ALONG_CHANNELS
  if (count >= K0) {
    EACH(i, M0) EACH(v, RUN_VECTORS) {
      const A_VALUE_V run = DECODED(RUN_WIDTH, read_run(runs[i], k + (int)v * RUN_WIDTH));
      SPREAD(RUN_WIDTH, tile[i], v * RUN_WIDTH, run);
    }
    return;
  }
#endif
#if A_ALONG == ALONG_ROWS
  EACH(c, K0) {
    JOIN(A_VALUE, M0) vector = 0;
    if (c < count) vector = DECODED(M0, VLOAD(M0, runs[0] + (k + (int)c) * A_STEP));
    A_VALUE column[M0];
    SPREAD(M0, column, 0, vector);
    EACH(i, M0) tile[i][c] = column[i];
  }
#else
  EACH(i, M0) EACH(c, K0) {
    tile[i][c] = c < count ? DECODED(1, runs[i][(k + (int)c) * A_STEP]) : 0;
  }
#endif
}
#endif
