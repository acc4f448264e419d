// The multiply step of product_tiled.cl in plain float arithmetic. A warp is 4 x 8 work-items, laid
// out so that close lanes read the same chunks, which halves the cycles of a local-memory read.

#define WIDTH 4
#define ROWS (TILE_M / WARPS_M / 4)
#define COLUMNS (TILE_N / WARPS_N / 32)
#define ROW_OF(i) (((i)*WARPS_M + WARP_M) * 4 + LANE / 16 * 2 + LANE % 2)
#define COLUMN_OF(j) (((j)*WARPS_N + WARP_N) * 32 + LANE / 2 % 8 * 4)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)

INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  UNROLL_BY(UNROLLED_CHUNKS) for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    float a_values[ROWS][4];
    UNROLL for (int i = 0; i < ROWS; ++i) {
      // Rows 8 apart share a permutation, so only two addresses need arithmetic.
      const int at = SWIZZLED(ROW_OF(i % 2), chunk, CHUNKS) + i / 2 * 8 * WARPS_M * CHUNKS;
      const float4 a_chunk = as_float4(a_tile[at]);
      SPREAD4(a_values[i], a_chunk);
    }
    UNROLL for (int k = 0; k < 4; ++k) {
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        float b_values[4];
        const float4 b_chunk = as_float4(b_tile[(chunk * 4 + k) * (TILE_N / 4) + COLUMN_OF(j) / 4]);
        SPREAD4(b_values, b_chunk);
        UNROLL for (int i = 0; i < ROWS; ++i) {
          UNROLL for (int e = 0; e < 4; ++e) sums[i][j][e] =
              fma(a_values[i][k], b_values[e], sums[i][j][e]);
        }
      }
    }
  }
}
