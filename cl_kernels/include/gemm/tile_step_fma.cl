// The multiply step of gemm/tiled.cl without tensor cores. A warp is 4 x 8 work-items, laid
// out so that close lanes read the same chunks, which halves the cycles of a local-memory read.
//
// A word of a tile is one float, or by ELEMENT_BYTES two halves or four bytes of neighbouring
// channels. A chunk's halves are multiplied and added in half.
//
// Defines:   WIDTH (4, or 8 with staggered chunks), UNROLLED_CHUNKS; for bytes those of
// include/add_dot.cl Also:      those of gemm/tiled.cl

#define ROWS (TILE_M / WARPS_M / 4)
#define COLUMNS (TILE_N / WARPS_N / (8 * WIDTH))
#define QUADS (COLUMNS * WIDTH / 4)
#define ROW_OF(i) (((i)*WARPS_M + WARP_M) * 4 + LANE / 16 * 2 + LANE % 2)
#define COLUMN_OF(j) ((((j)*WARPS_N + WARP_N) * 8 + LANE / 2 % 8) * WIDTH)
#define STEP_IS_ASYNCHRONOUS 0
// Widened pieces of b are stored two chunks apart, and would meet in half of the banks. So in every
// other run of eight, neighbouring chunks change places.
#define STAGGER(chunk) (PIECE_CHUNKS == 2 && !HAS_LEVELS ? (chunk) / 8 % 2 : 0)
#define STAGGERED(chunk) ((chunk) ^ STAGGER(chunk))
// A work-item's quad of columns q, at channel k.
#define B_OFFSET(k, q) ((k) * (TILE_N / 4) + (q)*4 / WIDTH * 2 * WIDTH * WARPS_N)
#define B_CHUNK(k, q) \
  ((WIDTH == 8 ? (q) % 2 : STAGGER(B_OFFSET(k, q))) ? neighbours : b_tile)[B_OFFSET(k, q)]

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
  __local const uint4* neighbours = b_tile + (b_first ^ 1);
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
      uint b_words[QUADS][4];
      UNROLL for (int q = 0; q < QUADS; ++q) {
        const uint4 b_chunk = B_CHUNK(k, q);
        SPREAD4(b_words[q], b_chunk);
      }
      // Back and forth, so that each product shares a factor with the one before.
      UNROLL for (int i = 0; i < ROWS; ++i) UNROLL for (int turn = 0; turn < QUADS * 4; ++turn) {
        const int n = i % 2 ? QUADS * 4 - 1 - turn : turn;
        sums[i][n / WIDTH][n % WIDTH] =
            ADD_PRODUCT(a_words[i][k], b_words[n / 4][n % 4], sums[i][n / WIDTH][n % WIDTH]);
      }
    }
#endif
    b_tile += TILE_N;
    neighbours += TILE_N;
  }
}
