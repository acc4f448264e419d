// Operands of instructions that multiply four bytes by four bytes, each quad in a word. Where an
// instruction lacks the signs that a product has, FLIPS_B gives `b` the other sign by flipping its
// top bit. That moves every b by 128, so each sum is put right by adding FLIP_FACTOR times its
// row's sum of `a`.
//
// Defines:   QUADS (K0 / 4), RUN_WORDS (a vector of QUADS), ROW_WORDS (a vector of WIDTH)
// Also:      those of include/plain_dot.cl and include/gemm/right.cl

#include "include/gemm/right.cl"
#include "include/plain_dot.cl"

#define FLIP_FACTOR (B_SIGNED ? -128 : 128)
#define LEFT_QUAD(word) JOIN(as_, LeftQuad)(word)
#define RIGHT_QUAD(word) JOIN(as_, RightQuad)(FLIPS_B ? (word) ^ 0x80808080u : (word))

typedef uint LeftWords[M0][QUADS];
typedef uint RightWords[QUADS][N0];

// As load_left.
INLINE void load_left_words(PARAMETERS, Run runs[M0], int k, int count, LeftWords words) {
#if A_ALONG == ALONG_CHANNELS
  if (count >= K0) {
    EACH(i, M0) {
#if A_ALIGNED
      const RUN_WORDS_V run = *(__global const RUN_WORDS_V*)(runs[i] + k);
#else
      const RUN_WORDS_V run = JOIN(as_, RUN_WORDS_V)(read_run(runs[i], k));
#endif
      SPREAD(QUADS, words[i], 0, run);
    }
    return;
  }
#endif
  LeftTile bytes;
  load_left(ARGUMENTS, runs, k, count, bytes);
  EACH(i, M0) EACH(q, QUADS) words[i][q] = as_uint((LeftQuad)(GATHER(4, bytes[i], 4 * q)));
}

// As load_right.
INLINE void load_right_words(RIGHT_PARAMETERS, Right right, int last_column, int k, int count,
                             RightWords words) {
#if B_ALONG == ALONG_QUADS
  EACH(q, QUADS) {
    if (4 * q >= count) {
      EACH(j, N0) words[q][j] = 0;
      continue;
    }
#if B_IN_IMAGE
    EACH(p, N0 / 4) {
      const uint4 pixel = PIXEL(right, k, q * (N0 / 4) + p);
      SPREAD(4, words[q], 4 * p, pixel);
    }
#else
    EACH(v, VECTORS) {
      const ROW_WORDS_V row = ((__global const ROW_WORDS_V*)(right + k * N0))[q * VECTORS + v];
      SPREAD(WIDTH, words[q], v * WIDTH, row);
    }
#endif
  }
#else
  RightTile tile;
  load_right(RIGHT_ARGUMENTS, right, last_column, k, count, tile);
  B_VALUE bytes[K0][N0];
  EACH(c, K0) EACH(v, VECTORS) {
    const B_VALUE_V row = tile[c][v];
    SPREAD(WIDTH, bytes[c], v * WIDTH, row);
  }
  EACH(q, QUADS) EACH(j, N0) {
    words[q][j] = as_uint((JOIN(B_VALUE, 4))(bytes[4 * q][j], bytes[4 * q + 1][j],
                                             bytes[4 * q + 2][j], bytes[4 * q + 3][j]));
  }
#endif
}

INLINE void undo_flip(int row_sums[M0], SingleSums sums) {
  EACH(i, M0) EACH(j, N0) sums[i][j] += FLIP_FACTOR * row_sums[i];
}
