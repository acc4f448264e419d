// Takes a tile's sums through local memory to their epilogue, which then is a short loop. Written
// out for each vector, a long epilogue takes longer to fetch than to run. A work-item keeps to one
// vector of columns, so it reads its bias once, and neighbours store neighbours.
//
// Defines:   UNROLLED_RESULTS
// Also:      those of include/gemm/tile.cl

#define RESULT_PITCH (TILE_N + 4)
#define ROW_VECTORS (TILE_N / WIDTH)
#define RESULT_ROWS_PER_PASS (GROUP_SIZE / ROW_VECTORS)
#define RESULT_PASSES ((TILE_M + RESULT_ROWS_PER_PASS - 1) / RESULT_ROWS_PER_PASS)

INLINE void store_results(PARAMETERS, SUM sums[ROWS][COLUMNS][WIDTH], __local SUM* results,
                          int batch, int first_row, int first_column) {
  barrier(CLK_LOCAL_MEM_FENCE);
  FOR_EACH_VECTOR {
    __local SUM* row = results + ROW_OF(i) * RESULT_PITCH;
#if B_IS_TURNED
    UNROLL for (int e = 0; e < WIDTH; e += 2) {
      *(__local float2*)(row + TURNED_COLUMN_OF(j, e)) = (float2)(sums[i][j][e], sums[i][j][e + 1]);
    }
#else
    UNROLL for (int e = 0; e < WIDTH; e += 4) {
      *(__local SUM4*)(row + COLUMN_OF(j) + e) = (SUM4)(GATHER4(sums[i][j] + e));
    }
#endif
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const int column = THREAD % ROW_VECTORS * WIDTH;
  if (THREAD / ROW_VECTORS >= RESULT_ROWS_PER_PASS || first_column + column >= columns) return;
  const int last_row = min(TILE_M, rows - first_row) - 1;
  // Rows past the last repeat it, so that the loads of several passes need no branch between them.
  UNROLL_BY(UNROLLED_RESULTS) for (int pass = 0; pass < RESULT_PASSES; ++pass) {
    const int row = min((int)(THREAD / ROW_VECTORS) + pass * RESULT_ROWS_PER_PASS, last_row);
    __local const SUM4* own = (__local const SUM4*)(results + row * RESULT_PITCH + column);
#if WIDTH == 8
    STORE_SUMS(batch, first_row + row, first_column + column, (SUM_V)(own[0], own[1]));
#else
    STORE_SUMS(batch, first_row + row, first_column + column, own[0]);
#endif
  }
}
