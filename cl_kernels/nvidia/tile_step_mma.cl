// The multiply step of gemm/tiled.cl on NVIDIA's tensor cores, and its software form.

#include "nvidia/mma.cl"

#define WIDTH 8
#define ROWS (TILE_M / WARPS_M / 8)
#define COLUMNS (TILE_N / WARPS_N / 32)
#define FIRST_ROW(block) (((block)*WARPS_M + WARP_M) * 16)
#define FIRST_COLUMN(j) (((j)*WARPS_N + WARP_N) * 32)
#define ROW_OF(i) (FIRST_ROW((i) / 2) + (i) % 2 * 8 + LANE / 4)
#define COLUMN_OF(j) (FIRST_COLUMN(j) + LANE % 4 * 8)
// A lane's results are pairs 8 apart. Loading B's columns in this order makes them 8 neighbours.
#define COLUMN_IN_TILE_ROW(r) (((r) & ~31) + (r) % 8 / 2 * 8 + (r) % 32 / 8 * 2 + (r) % 2)

// The rows that a lane names to load_matrices: one block of A, or two of B.
#define A_ROW(lane, block, k) SWIZZLED(FIRST_ROW(block) + (lane) % 16, (k) + (lane) / 16, CHUNKS)
#define B_ROW(lane, j, pair, k) \
  SWIZZLED(FIRST_COLUMN(j) + (pair)*16 + (lane) / 16 * 8 + (lane) % 8, (k) + (lane) / 8 % 2, CHUNKS)

#if !HAS_PTX
INLINE SUM multiply_words(uint a, uint b) {
#if ELEMENT_BYTES == 1
  const int4 products =
      convert_int4(JOIN(as_, JOIN(A_STORED, 4))(a)) * convert_int4(JOIN(as_, JOIN(B_STORED, 4))(b));
  return products.x + products.y + products.z + products.w;
#elif ELEMENT_BYTES == 2
  const float2 products = from_half2(as_ushort2(a)) * from_half2(as_ushort2(b));
  return products.x + products.y;
#else
  return as_float(round_to_tf32(a)) * as_float(round_to_tf32(b));
#endif
}

// Takes each word from where load_matrices would have put it in the lane that holds it.
INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  NO_UNROLL for (int result = 0; result < ROWS * COLUMNS * WIDTH; ++result) {
    const int i = result / (COLUMNS * WIDTH);
    const int j = result / WIDTH % COLUMNS;
    const int e = result % WIDTH;
    NO_UNROLL for (int word = 0; word < CHUNKS * 4; ++word) {
      const int k = word / 8 * 2;
      const int upper = word / 4 % 2;
      const int a_lane = LANE / 4 * 4 + word % 4;
      const int b_lane = (LANE % 4 * 2 + e % 2) * 4 + word % 4;
      sums[i][j][e] += multiply_words(
          ((__local const uint*)(a_tile + A_ROW((i % 2 + upper * 2) * 8 + a_lane / 4, i / 2,
                                                k)))[a_lane % 4],
          ((__local const uint*)(b_tile + B_ROW((e / 2 % 2 * 2 + upper) * 8 + b_lane / 4, j, e / 4,
                                                k)))[b_lane % 4]);
    }
  }
}

#elif FORM == FORM_WGMMA
#include "nvidia/tile_step_wgmma.cl"

#else
INLINE void load_fragment(uint* words, __local const uint4* row) {
  load_matrices(words, row);
  UNROLL for (int i = 0; ELEMENT_BYTES == 4 && i < 4; ++i) words[i] = round_to_tf32(words[i]);
}

INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  UNROLL for (int k = 0; k < CHUNKS; k += 2) {
    uint a_words[ROWS / 2][4];
    UNROLL for (int block = 0; block < ROWS / 2; ++block) {
      load_fragment(a_words[block], a_tile + A_ROW(LANE, 0, k) + block * 16 * WARPS_M * CHUNKS);
    }
    UNROLL for (int j = 0; j < COLUMNS; ++j) {
      UNROLL for (int pair = 0; pair < 2; ++pair) {
        uint b_words[4];
        load_fragment(b_words,
                      b_tile + B_ROW(LANE, 0, 0, k) + (j * 32 * WARPS_N + pair * 16) * CHUNKS);
        UNROLL for (int i = 0; i < ROWS; i += 2) {
          UNROLL for (int e = pair * 4; e < pair * 4 + 4; e += 2) {
            MMA(sums[i][j][e], sums[i][j][e + 1], sums[i + 1][j][e], sums[i + 1][j][e + 1],
                a_words[i / 2], b_words + e % 4);
          }
        }
      }
    }
  }
}
#endif
