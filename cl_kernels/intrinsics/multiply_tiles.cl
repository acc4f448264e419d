// The step of include/gemm/tile_step_mma.cl, on the rows of a's tile from `shift` on. STEP_LOOP
// starts a loop around it. This form is slow: it lets any device test the layout.

#define STEP_IS_ASYNCHRONOUS 0
#define STEP_LOOP NO_UNROLL

INLINE uint round_to_tf32(uint word) {
  return isfinite(as_float(word)) ? (word + 0x1000) & ~0x1fffu : word;
}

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

// Takes each word from where loading the matrices would have put it in the lane that holds it.
INLINE void multiply_shifted_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                                   uint shift, __local const uint4* b_tile) {
  NO_UNROLL for (int result = 0; result < ROWS * COLUMNS * WIDTH; ++result) {
    const int i = result / (COLUMNS * WIDTH);
    const int j = result / WIDTH % COLUMNS;
    const int e = result % WIDTH;
    NO_UNROLL for (int word = 0; word < CHUNKS * 4; ++word) {
      const int k = word / 8 * 2;
      const int upper = word / 4 % 2;
      const int a_lane = LANE / 4 * 4 + word % 4;
#if B_IS_TURNED
      const int column = TURNED_COLUMN_OF(j, e);
      __local const ushort* halves = (__local const ushort*)b_tile + column % 8;
      const int row = (column & -64) + word * 2;
      const uint b_word = halves[SWIZZLED(row, column / 8 % 8, CHUNKS) * 8] |
                          (uint)halves[SWIZZLED(row + 1, column / 8 % 8, CHUNKS) * 8] << 16;
#else
      const int b_lane = (LANE % 4 * 2 + e % 2) * 4 + word % 4;
      const int b_row = B_ROW((e / 2 % 2 * 2 + upper) * 8 + b_lane / 4, j, e / 4, k);
      const uint b_word = ((__local const uint*)(b_tile + b_row))[b_lane % 4];
#endif
      sums[i][j][e] +=
          multiply_words(((__local const uint*)(a_tile + A_ROW((i % 2 + upper * 2) * 8 + a_lane / 4,
                                                               i / 2, k)))[a_lane % 4],
                         b_word);
    }
  }
}
