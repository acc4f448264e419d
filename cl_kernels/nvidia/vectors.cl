// Vector operations that NVIDIA's compiler does slowly when they are written plainly.
//
// TWO_ULP_QUOTIENT(n, a, b) divides vectors of n floats to 2 ulp, and needs no branch.
// LOAD_WORDS and STORE_WORDS move an aligned vector T of narrow elements as its n 32-bit words. The
// compiler would move it four elements at a time, touching every memory sector twice.
// opaque(word) hides from the compiler where a value came from.

#if HAS_PTX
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
#else
#define opaque(word) (word)
#define TWO_ULP_QUOTIENT(n, a, b) ((a) / (b))
#define LOAD_WORDS(T, n, pointer) *(__global const T*)(pointer)
#define STORE_WORDS(T, n, pointer, value) *(__global T*)(pointer) = (value)
#endif
