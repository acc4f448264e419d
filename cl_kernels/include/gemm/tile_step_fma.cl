// The multiply step of gemm/tiled.cl without tensor cores. A warp is 4 x 8 work-items, laid
// out so that close lanes read the same chunks, which halves the cycles of a local-memory read.
//
// A word of a tile is one float, or by ELEMENT_BYTES two halves or four bytes of neighbouring
// channels. A chunk's halves are multiplied and added in half.
//
// Defines:   UNROLLED_CHUNKS; for bytes those of include/add_dot.cl
// Also:      those of gemm/tiled.cl

#define WIDTH 4
#define ROWS (TILE_M / WARPS_M / 4)
#define COLUMNS (TILE_N / WARPS_N / 32)
#define ROW_OF(i) (((i)*WARPS_M + WARP_M) * 4 + LANE / 16 * 2 + LANE % 2)
#define COLUMN_OF(j) (((j)*WARPS_N + WARP_N) * 32 + LANE / 2 % 8 * 4)
#define STEP_IS_ASYNCHRONOUS 0
// Widened pieces of b are stored two chunks apart, and would meet in half of the banks. So in every
// other run of eight, neighbouring chunks change places.
#define STAGGER(chunk) (WIDENS && !HAS_LEVELS ? (chunk) / 8 % 2 : 0)
#define STAGGERED(chunk) ((chunk) ^ STAGGER(chunk))
#define B_OFFSET(k, j) ((k) * (TILE_N / 4) + (j)*8 * WARPS_N)
#define B_CHUNK(k, j) (STAGGER(B_OFFSET(k, j)) ? staggered_tile : b_tile)[B_OFFSET(k, j)]

#if ELEMENT_BYTES == 1
#define ADD_PRODUCT(a, b, sum) add_dot(JOIN(as_, LeftQuad)(a), JOIN(as_, RightQuad)(b), sum)
#else
// Not fma, which a device without that instruction emulates.
#define ADD_PRODUCT(a, b, sum) mad(as_float(a), as_float(b), sum)
#endif

INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  // WARPS_M is even, so a work-item's rows are a multiple of 8 apart and share a permutation.
  const uint a_first = opaque(SWIZZLED(ROW_OF(0), 0, CHUNKS));
  const uint b_first = opaque(STAGGERED(COLUMN_OF(0) / 4));
  __local const uint4* staggered_tile = b_tile + (b_first ^ 1);
  b_tile += b_first;
  UNROLL_BY(UNROLLED_CHUNKS) for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    __local const uint4* a_chunks = a_tile + (a_first ^ chunk);
    uint a_words[ROWS][4];
    UNROLL for (int i = 0; i < ROWS; ++i) {
      const uint4 a_chunk = a_chunks[i * 4 * WARPS_M * CHUNKS];
      SPREAD4(a_words[i], a_chunk);
    }
#if ELEMENT_BYTES == 2
    UNROLL for (int j = 0; j < COLUMNS; ++j) {
      uint b_words[4][4];
      UNROLL for (int k = 0; k < 4; ++k) {
        const uint4 b_chunk = B_CHUNK(k, j);
        SPREAD4(b_words[k], b_chunk);
      }
      UNROLL for (int i = 0; i < ROWS; ++i) UNROLL for (int e = 0; e < 4; ++e) {
        half2 pair = as_half2(a_words[i][0]) * as_half2(b_words[0][e]);
        UNROLL for (int k = 1; k < 4; ++k) pair +=
            as_half2(a_words[i][k]) * as_half2(b_words[k][e]);
        sums[i][j][e] += (half)(pair.x + pair.y);
      }
    }
#else
    UNROLL for (int k = 0; k < 4; ++k) {
      uint b_words[COLUMNS][4];
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        const uint4 b_chunk = B_CHUNK(k, j);
        SPREAD4(b_words[j], b_chunk);
      }
      // Back and forth, so that each product shares a factor with the one before.
      UNROLL for (int i = 0; i < ROWS; ++i) UNROLL for (int turn = 0; turn < COLUMNS * 4; ++turn) {
        const int n = i % 2 ? COLUMNS * 4 - 1 - turn : turn;
        sums[i][n / 4][n % 4] =
            ADD_PRODUCT(a_words[i][k], b_words[n / 4][n % 4], sums[i][n / 4][n % 4]);
      }
    }
#endif
    b_tile += TILE_N;
    staggered_tile += TILE_N;
  }
}
