// Operations on halves that pass registers between the lanes of a warp. With EXCHANGE_HAS_BARRIERS
// they pass through local memory, so the whole work-group must reach each one.
//
// SHUFFLE_XOR(x, mask) is the float x of the lane whose number differs by `mask`.
// MULTIPLY_16X16(sums, a_words, tiles, row, transposed) adds to sums[0] and sums[1] the products of
// an A fragment with the two B fragments loaded from tiles[row], as each lane names it. The
// fragments are drawn in include/gemm/tile_step_mma.cl.

#define EXCHANGE_HAS_BARRIERS 1
#define DECLARE_EXCHANGE __local uint exchange[GROUP_SIZE][5]
#define EXCHANGE_LOOP NO_UNROLL
#define SHUFFLE_XOR(x, mask) exchange_float(exchange, x, mask)
#define MULTIPLY_16X16(sums, a_words, tiles, row, transposed) \
  multiply_16x16(exchange, sums, a_words, tiles, row, transposed)

INLINE float exchange_float(__local uint (*exchange)[5], float x, int mask) {
  barrier(CLK_LOCAL_MEM_FENCE);
  exchange[get_local_id(0)][0] = as_uint(x);
  barrier(CLK_LOCAL_MEM_FENCE);
  return as_float(exchange[get_local_id(0) ^ mask][0]);
}

INLINE void multiply_16x16(__local uint (*exchange)[5], float sums[2][4], const uint* a_words,
                           __local const uint4* tiles, int row, bool transposed) {
  const int lane = get_local_id(0) % 32;
  __local uint(*warp)[5] = exchange + (get_local_id(0) - lane);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < 4; ++i) warp[lane][i] = a_words[i];
  warp[lane][4] = row;
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int term = 0; term < 8 * 16; ++term) {
    const int block = term / 64;
    const int result = term / 16 % 4;
    const int depth = term % 16;
    const int column = lane % 4 * 2 + result % 2;
    const uint a_word = warp[lane / 4 * 4 + depth % 8 / 2][depth / 8 * 2 + result / 2];
    const int naming_lane = (block * 2 + depth / 8) * 8 + (transposed ? depth % 8 : column);
    __local const ushort* b_row = (__local const ushort*)(tiles + warp[naming_lane][4]);
    sums[block][result] += from_half((ushort)(a_word >> depth % 2 * 16)) *
                           from_half(b_row[transposed ? column : depth % 8]);
  }
}
