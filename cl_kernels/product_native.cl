// A matrix product in registers, without local memory or barriers. A work-item makes M0 x N0
// results, K0 channels at a step. B is in panels: [columns / N0][TAPS][channels][N0].

#include "product_rows.cl"

#if A_IS_HALF
#define A_VALUE(bits) from_half(bits)
#define B_VECTOR(pointer) JOIN(from_half, N0)(VLOAD(N0, pointer))
#else
#define A_VALUE(x) (SUM)(x)
#define B_VECTOR(pointer) JOIN(convert_, SUM_V)(VLOAD(N0, pointer))
#endif

#define MULTIPLY_CHANNEL(k)                                                       \
  {                                                                               \
    const SUM_V weights = B_VECTOR(panel + (k)*N0);                               \
    UNROLL for (int i = 0; i < M0; ++i) sums[i] += A_VALUE(runs[i][k]) * weights; \
  }

KERNEL {
  BIND_ARGUMENTS;
  int batch = get_global_id(0);
  if (batch >= items) return;
  TAKE_DIGIT(row_block, batch, row_blocks);
  TAKE_DIGIT(column_block, batch, column_blocks);
  __global const B_STORED* panel = b + b_batch(batch) + column_block * TAPS * channels * N0;
  __global const A_STORED* matrix = a + a_batch(batch);

  Row own_rows[M0];
  SUM_V sums[M0];
  UNROLL for (int i = 0; i < M0; ++i) {
    own_rows[i] = locate_row(ARGUMENTS, min(row_block * M0 + i, rows - 1));
    sums[i] = 0;
  }
  NO_UNROLL for (int index = 0; index < TAPS; ++index) {
    const Tap tap = locate_tap(ARGUMENTS, index);
    __global const A_STORED* runs[M0];
    UNROLL for (int i = 0; i < M0; ++i) {
      int offset;
      const bool inside = locate_run(ARGUMENTS, own_rows[i], tap, &offset);
#if ROWS_FROM == DENSE
      runs[i] = matrix + offset;
#else
      runs[i] = inside ? matrix + offset : padding;
#endif
    }
    int k = 0;
    for (; k + K0 <= channels; k += K0) {
      UNROLL for (int j = 0; j < K0; ++j) MULTIPLY_CHANNEL((size_t)k + j);
    }
    NO_UNROLL for (; k < channels; ++k) MULTIPLY_CHANNEL(k);
    panel += channels * N0;
  }

  const int column = column_block * N0;
  SUM_V results[M0];
  UNROLL for (int i = 0; i < M0; ++i) results[i] = sums[i];
  NO_UNROLL for (int i = 0; i < min(M0, rows - row_block * M0); ++i) {
    STORE_PRODUCT(batch, row_block * M0 + i, column, results[i]);
  }
}
