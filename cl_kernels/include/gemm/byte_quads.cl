// Operands of instructions that multiply four bytes by four bytes. Where an instruction lacks the
// signs that a product has, FLIPS_B gives `b` the other sign by flipping its top bit. That moves
// every b by 128, so each sum is put right by adding FLIP_FACTOR times its row's sum of `a`.
//
// Also:      those of include/plain_dot.cl

#include "include/gemm/right.cl"
#include "include/plain_dot.cl"

#define FLIP_FACTOR (B_SIGNED ? -128 : 128)

INLINE LeftQuad left_quad(const LeftRun* run, int c) {
  return (LeftQuad)(run->lanes[c], run->lanes[c + 1], run->lanes[c + 2], run->lanes[c + 3]);
}

INLINE RightQuad right_quad(const RightRow* tile, int c, int j) {
  const uint bytes = as_uint((JOIN(B_VALUE, 4))(tile[c].lanes[j], tile[c + 1].lanes[j],
                                                tile[c + 2].lanes[j], tile[c + 3].lanes[j]));
  return JOIN(as_, RightQuad)(FLIPS_B ? bytes ^ 0x80808080u : bytes);
}

INLINE void undo_flip(const int* row_sums, Sums* sums) {
  EACH(i, M0) EACH(j, N0) sums[i].lanes[j] += FLIP_FACTOR * row_sums[i];
}
