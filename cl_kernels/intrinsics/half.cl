// from_halfN and to_halfN: halves as raw bits, which needs no cl_khr_fp16 and lets aligned vectors
// move in one instruction.

#define HALF_VECTOR(n)                                                                          \
  INLINE float##n from_half##n(ushort##n bits) { return vload_half##n(0, (const half*)&bits); } \
  INLINE ushort##n to_half##n(float##n value) {                                                 \
    ushort##n bits;                                                                             \
    vstore_half##n##_rte(value, 0, (half*)&bits);                                               \
    return bits;                                                                                \
  }
HALF_VECTOR()
HALF_VECTOR(2)
HALF_VECTOR(4)
HALF_VECTOR(8)
HALF_VECTOR(16)
