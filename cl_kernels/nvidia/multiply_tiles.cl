// intrinsics/multiply_tiles.cl on tensor cores.

#include "nvidia/mma.cl"

#define STEP_LOOP UNROLL

#if FORM == FORM_WGMMA
#include "nvidia/tile_step_wgmma.cl"
#else
#define STEP_IS_ASYNCHRONOUS 0

INLINE void load_fragment(uint* words, __local const uint4* row) {
  load_matrices(words, row);
  UNROLL for (int i = 0; ELEMENT_BYTES == 4 && i < 4; ++i) words[i] = round_to_tf32(words[i]);
}

INLINE void multiply_shifted_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                                   uint shift, __local const uint4* b_tile) {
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
