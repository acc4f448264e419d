// A step of a product in registers, by four-byte dot products.
//
// Also:      those of include/add_dot.cl and include/gemm/byte_quads.cl

#include "include/add_dot.cl"
#include "include/gemm/byte_quads.cl"

INLINE void multiply_quads(const LeftRun* left, const RightRow* right, Sums* sums, int* row_sums) {
  EACH(word, K0 / 4) {
    EACH(i, M0) {
      const LeftQuad a = left_quad(&left[i], 4 * word);
      EACH(j, N0) sums[i].lanes[j] = add_dot(a, right_quad(right, 4 * word, j), sums[i].lanes[j]);
      if (FLIPS_B) row_sums[i] = add_dot(a, (RightQuad)(1), row_sums[i]);
    }
  }
}
