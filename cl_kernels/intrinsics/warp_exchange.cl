// Operations on halves that pass registers between the lanes of a warp. With EXCHANGE_HAS_BARRIERS
// they pass through local memory, so the whole work-group must reach each one.
//
// SHUFFLE_XOR(x, mask) is the float x of the lane whose number differs by `mask`.
// MULTIPLY_16X16(sums, a_words, tiles, row, transposed) adds to sums[0] and sums[1] the products of
// an A fragment with the two B fragments loaded from tiles[row], as each lane names it. The
// fragments are drawn in include/gemm/tile_step_mma.cl.
// MULTIPLY_16X8(sums, a_words, b_words) adds to sums[4] the product of two fragments in registers.

#define EXCHANGE_HAS_BARRIERS 1
#define DECLARE_EXCHANGE __local uint exchange[GROUP_SIZE][6]
#define EXCHANGE_LOOP NO_UNROLL
#define SHUFFLE_XOR(x, mask) exchange_float(exchange, x, mask)
#define MULTIPLY_16X16(sums, a_words, tiles, row, transposed) \
  multiply_16x16(exchange, sums, a_words, tiles, row, transposed)
#define MULTIPLY_16X8(sums, a_words, b_words) multiply_16x8(exchange, sums, a_words, b_words)

INLINE float exchange_float(__local uint (*exchange)[6], float x, int mask) {
  barrier(CLK_LOCAL_MEM_FENCE);
  exchange[get_local_id(0)][0] = as_uint(x);
  barrier(CLK_LOCAL_MEM_FENCE);
  return as_float(exchange[get_local_id(0) ^ mask][0]);
}

INLINE void multiply_16x16(__local uint (*exchange)[6], float sums[2][4], const uint* a_words,
                           __local const uint4* tiles, int row, bool transposed) {
  const int lane = get_local_id(0) % 32;
  __local uint(*warp)[6] = exchange + (get_local_id(0) - lane);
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

INLINE void multiply_16x8(__local uint (*exchange)[6], float* sums, uint4 a_words, uint2 b_words) {
  const int lane = get_local_id(0) % 32;
  __local uint(*warp)[6] = exchange + (get_local_id(0) - lane);
  barrier(CLK_LOCAL_MEM_FENCE);
  vstore4(a_words, 0, warp[lane]);
  vstore2(b_words, 2, warp[lane]);
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int term = 0; term < 4 * 16; ++term) {
    const int result = term / 16;
    const int depth = term % 16;
    const uint a_word = warp[lane / 4 * 4 + depth % 8 / 2][depth / 8 * 2 + result / 2];
    const uint b_word = warp[(lane % 4 * 2 + result % 2) * 4 + depth % 8 / 2][4 + depth / 8];
    sums[result] += from_half((ushort)(a_word >> depth % 2 * 16)) *
                    from_half((ushort)(b_word >> depth % 2 * 16));
  }
}
