// Block-quantized weights, as ops/cl/gemm/block_weights.h packs them. A 32-bit word holds the
// unsigned levels of neighbouring channels of one column: the even ones in its low half and the odd
// ones in its high half, so that one mask picks out a pair.
//
//   4 bits:  | 7 5 3 1 | 6 4 2 0 |     words:          [panel][word of a column][PANEL columns]
//   8 bits:  |  3   1  |  2   0  |     scales, zeros:  [panel][block][PANEL columns]
//
// A level becomes a float without a conversion, which is slow on GPUs: it is set into the mantissa
// of a power of two, which is then subtracted.
//
// Defines:   BITS, HAS_ZEROS (or else all are MIDDLE_LEVEL), SCALES_ARE_HALVES, ZEROS_ARE_BYTES (or
//            else like the scales)

#define PANEL 16
#define WORD_LEVELS (32 / BITS)
#define MIDDLE_LEVEL (1 << (BITS - 1))
#define LEVEL_MASK ((1u << BITS) - 1)

#if SCALES_ARE_HALVES
#define SCALE ushort
#define WIDEN_SCALES(n, stored) JOIN(from_half, n)(stored)
#else
#define SCALE float
#define WIDEN_SCALES(n, stored) (stored)
#endif
#if ZEROS_ARE_BYTES
#define ZERO uchar
#define WIDEN_ZEROS(n, stored) JOIN(convert_float, n)(stored)
#else
#define ZERO SCALE
#define WIDEN_ZEROS WIDEN_SCALES
#endif

// The float whose mantissa counts units at the place of level c.
#define LEVEL_PLACE(c) ((c) / 2 * BITS)
#define LEVEL_CARRIER(c) ((uint)(127 + 23 - LEVEL_PLACE(c)) << 23)
#define LEVEL_OFFSET(c) ((float)((1 << (23 - LEVEL_PLACE(c))) + MIDDLE_LEVEL))

// Level c of a word, less MIDDLE_LEVEL.
INLINE float centered_level(uint word, int c) {
  const uint carried = and_or(word >> c % 2 * 16, LEVEL_MASK << LEVEL_PLACE(c), LEVEL_CARRIER(c));
  return as_float(carried) - LEVEL_OFFSET(c);
}

// `zero` counts only with HAS_ZEROS.
INLINE float weight_of(uint word, int c, SCALE scale, SCALE zero) {
  float level = centered_level(word, c);
  if (HAS_ZEROS) level += MIDDLE_LEVEL - WIDEN_SCALES(, zero);
  return level * WIDEN_SCALES(, scale);
}

// The bits of weights 2p and 2p + 1 as halves.
#define ROUNDED_WEIGHTS(word, p, scale, zero) \
  as_uint(to_half2(                           \
      (float2)(weight_of(word, 2 * (p), scale, zero), weight_of(word, 2 * (p) + 1, scale, zero))))

// CARRIED_PAIR less PAIR_OFFSET, as pairs of halves, are the centered levels 2p and 2p + 1, times
// 2^-shrink.
#define PAIR_PLACE(p) ((p)*BITS % 8)
#define PAIR_CARRIER(p, shrink) ((uint)(15 + 10 - PAIR_PLACE(p) - (shrink)) * 0x04000400u)
#define CARRIED_PAIR(word, p, shrink)                                          \
  and_or((word) >> (p)*BITS / 8 * 8, (LEVEL_MASK << PAIR_PLACE(p)) * 0x10001u, \
         PAIR_CARRIER(p, shrink))
#define PAIR_OFFSET(p, shrink) \
  (PAIR_CARRIER(p, shrink) | (MIDDLE_LEVEL << PAIR_PLACE(p)) * 0x10001u)
