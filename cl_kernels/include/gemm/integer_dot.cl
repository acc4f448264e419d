// A step of a product in registers, by four-byte dot products.
//
// Also:      those of include/add_dot.cl and include/gemm/byte_quads.cl

#include "include/add_dot.cl"
#include "include/gemm/byte_quads.cl"

INLINE void multiply_quads(LeftWords left, RightWords right, SingleSums sums, int row_sums[M0]) {
  EACH(q, QUADS) EACH(i, M0) {
    const LeftQuad a = LEFT_QUAD(left[i][q]);
    EACH(j, N0) sums[i][j] = add_dot(a, RIGHT_QUAD(right[q][j]), sums[i][j]);
    if (FLIPS_B || HAS_B_ZERO) row_sums[i] = add_dot(a, (RightQuad)(1), row_sums[i]);
  }
}
