// The multiply step of gemm/tiled.cl in plain float arithmetic. A warp is 4 x 8 work-items, laid
// out so that close lanes read the same chunks, which halves the cycles of a local-memory read.
//
// Defines:   UNROLLED_CHUNKS
// Also:      those of gemm/tiled.cl

#define WIDTH 4
#define ROWS (TILE_M / WARPS_M / 4)
#define COLUMNS (TILE_N / WARPS_N / 32)
#define ROW_OF(i) (((i)*WARPS_M + WARP_M) * 4 + LANE / 16 * 2 + LANE % 2)
#define COLUMN_OF(j) (((j)*WARPS_N + WARP_N) * 32 + LANE / 2 % 8 * 4)
#define STEP_IS_ASYNCHRONOUS 0

INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  // WARPS_M is even, so a work-item's rows are a multiple of 8 apart and share a permutation.
  const uint a_first = opaque(SWIZZLED(ROW_OF(0), 0, CHUNKS));
  b_tile += opaque(COLUMN_OF(0) / 4);
  UNROLL_BY(UNROLLED_CHUNKS) for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    __local const uint4* a_chunks = a_tile + (a_first ^ chunk);
    float a_values[ROWS][4];
    UNROLL for (int i = 0; i < ROWS; ++i) {
      const float4 a_chunk = as_float4(a_chunks[i * 4 * WARPS_M * CHUNKS]);
      SPREAD4(a_values[i], a_chunk);
    }
    UNROLL for (int k = 0; k < 4; ++k) {
      float b_values[COLUMNS][4];
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        const float4 b_chunk = as_float4(b_tile[k * (TILE_N / 4) + j * 8 * WARPS_N]);
        SPREAD4(b_values[j], b_chunk);
      }
      // Back and forth, so that each product shares a factor with the one before.
      UNROLL for (int i = 0; i < ROWS; ++i) UNROLL for (int turn = 0; turn < COLUMNS * 4; ++turn) {
        const int n = i % 2 ? COLUMNS * 4 - 1 - turn : turn;
        sums[i][n / 4][n % 4] = fma(a_values[i][k], b_values[n / 4][n % 4], sums[i][n / 4][n % 4]);
      }
    }
    b_tile += TILE_N;
  }
}
