// intrinsics/half_weights.cl in PTX, on pairs of halves.

INLINE uint subtract_pairs(uint a, uint b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

#if SCALES_ARE_HALVES
#define half_weights scaled_pair
INLINE uint scaled_pair(uint word, int p, ushort scale, ushort zero) {
  const uint offset = HAS_ZEROS ? PAIR_CARRIER(p, 0) : PAIR_OFFSET(p, 0);
  uint pair = subtract_pairs(CARRIED_PAIR(word, p, 0), offset);
#if HAS_ZEROS
  asm("{.reg .b32 both; mov.b32 both, {%1, %1}; sub.rn.f16x2 %0, %0, both;}"
      : "+r"(pair)
      : "h"(zero));
#endif
  asm("{.reg .b32 both; mov.b32 both, {%1, %1}; mul.rn.f16x2 %0, %0, both;}"
      : "+r"(pair)
      : "h"(scale));
  return pair;
}
#else
#define half_weights ROUNDED_WEIGHTS
#endif
