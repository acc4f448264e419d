// intrinsics/warp_exchange.cl in PTX.

#include "nvidia/mma.cl"
#include "nvidia/shuffle.cl"

#define EXCHANGE_HAS_BARRIERS 0
#define DECLARE_EXCHANGE
#define EXCHANGE_LOOP UNROLL
#define SHUFFLE_XOR shuffle_xor
#define MULTIPLY_16X16 multiply_16x16
#define MULTIPLY_16X8 multiply_16x8

INLINE void multiply_16x16(float sums[2][4], const uint* a_words, __local const uint4* tiles,
                           int row, bool transposed) {
  uint b_words[4];
  if (transposed) {
    load_transposed_matrices(b_words, tiles + row);
  } else {
    load_matrices(b_words, tiles + row);
  }
  MMA(sums[0][0], sums[0][1], sums[0][2], sums[0][3], a_words, b_words);
  MMA(sums[1][0], sums[1][1], sums[1][2], sums[1][3], a_words, b_words + 2);
}

INLINE void multiply_16x8(float* sums, uint4 a_words, uint2 b_words) {
  const uint left[4] = {a_words.x, a_words.y, a_words.z, a_words.w};
  const uint right[2] = {b_words.x, b_words.y};
  MMA(sums[0], sums[1], sums[2], sums[3], left, right);
}
