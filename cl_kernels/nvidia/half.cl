// intrinsics/half.cl in PTX.

INLINE float from_half(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
INLINE ushort to_half(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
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
