// intrinsics/arithmetic.cl in PTX. Written plainly, a division would branch, and a vector of narrow
// elements would move four at a time, touching every memory sector twice.

INLINE float two_ulp_quotient(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#define DEFINE_TWO_ULP_QUOTIENT(n, part)                                                       \
  INLINE float##n two_ulp_quotient##n(float##n a, float##n b) {                                \
    return (float##n)(two_ulp_quotient##part(a.lo, b.lo), two_ulp_quotient##part(a.hi, b.hi)); \
  }
DEFINE_TWO_ULP_QUOTIENT(2, )
DEFINE_TWO_ULP_QUOTIENT(4, 2)
DEFINE_TWO_ULP_QUOTIENT(8, 4)
DEFINE_TWO_ULP_QUOTIENT(16, 8)
#define TWO_ULP_QUOTIENT(n, a, b) two_ulp_quotient##n(a, b)

INLINE uint opaque(uint word) {
  asm("" : "+r"(word));
  return word;
}
INLINE uint2 opaque2(uint2 words) { return (uint2)(opaque(words.x), opaque(words.y)); }
INLINE uint4 opaque4(uint4 words) { return (uint4)(opaque2(words.lo), opaque2(words.hi)); }
#define LOAD_WORDS(T, n, pointer) as_##T(opaque##n(*(__global const uint##n*)(pointer)))
#define STORE_WORDS(T, n, pointer, value) \
  *(__global uint##n*)(pointer) = opaque##n(as_uint##n(value))

INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// 1 - erf(t) is 2 to a polynomial, here a minimax fit that falls for ever.
INLINE float coarse_erf(float x) {
  const float t = fabs(x);
  float p = ((t * -3.92252987e-05f + 0.000401041441f) * t - 0.00136330759f) * t - 0.00095332897f;
  p = (((p * t + 0.0283873994f) * t - 0.148532882f) * t - 0.9184075f) * t - 1.62790906f;
  return copysign(1 - quick_exp2(p * t), x);
}
#define DEFINE_COARSE_ERF(n, part)                                     \
  INLINE float##n coarse_erf##n(float##n x) {                          \
    return (float##n)(coarse_erf##part(x.lo), coarse_erf##part(x.hi)); \
  }
DEFINE_COARSE_ERF(2, )
DEFINE_COARSE_ERF(4, 2)
DEFINE_COARSE_ERF(8, 4)
DEFINE_COARSE_ERF(16, 8)
#define COARSE_ERF(n, x) coarse_erf##n(x)

INLINE uint and_or(uint word, uint mask, uint bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}

INLINE void prefetch_bytes(ulong address, int count) {
  UNROLL for (int i = 0; i < count; i += 64) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address + i));
  }
}
#define PREFETCH(pointer, count) prefetch_bytes((ulong)(pointer), (count) * (int)sizeof(*(pointer)))

// From compute capability 8.0.
INLINE uint4 read_once(__global const uint4* pointer) {
  uint x, y, z, w;
  ulong policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "l"((ulong)pointer), "l"(policy));
  return (uint4)(x, y, z, w);
}

#define MARK_PLACE(number) asm volatile("/* " #number " */")
