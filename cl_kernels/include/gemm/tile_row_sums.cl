// For gemm/tiled.cl with HAS_B_ZERO: the sum of the bytes in each of a work-item's rows.
//
// Also:      those of include/add_dot.cl

INLINE void add_up_rows(int row_sums[ROWS], __local const uint4* a_tile) {
  NO_UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    UNROLL for (int i = 0; i < ROWS; ++i) {
      const uint4 bytes = a_tile[SWIZZLED(ROW_OF(i), chunk, CHUNKS)];
      uint words[4];
      SPREAD4(words, bytes);
      UNROLL for (int k = 0; k < 4; ++k) {
        row_sums[i] = add_dot(JOIN(as_, LeftQuad)(words[k]), (RightQuad)(1), row_sums[i]);
      }
    }
  }
}
