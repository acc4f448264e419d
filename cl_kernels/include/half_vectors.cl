// from_halfN and to_halfN, from the functions for one lane.

#define HALF_VECTOR(n, part)                                               \
  INLINE float##n from_half##n(ushort##n bits) {                           \
    return (float##n)(from_half##part(bits.lo), from_half##part(bits.hi)); \
  }                                                                        \
  INLINE ushort##n to_half##n(float##n value) {                            \
    return (ushort##n)(to_half##part(value.lo), to_half##part(value.hi));  \
  }
HALF_VECTOR(2, )
HALF_VECTOR(4, 2)
HALF_VECTOR(8, 4)
HALF_VECTOR(16, 8)
