// intrinsics/bytes.cl in PTX. The plain conversions run at an eighth of the speed of arithmetic,
// which would bound every quantized epilogue.

// Places the byte in the mantissa of 2^23. `bias` is what was added to make it unsigned.
INLINE float byte_to_float(uint word, int index, float bias) {
  uint bits;
  asm("prmt.b32 %0, %1, 0x4b000000, %2;" : "=r"(bits) : "r"(word), "r"(0x7650 + index));
  return as_float(bits) - (0x1p23f + bias);
}

#define DEFINE_BYTE_CASTS(T, ptx_type, bias)                                                   \
  INLINE float4 from_##T##4(T##4 x) {                                                          \
    const uint word = as_uint(x) ^ bias * 0x01010101u;                                         \
    return (float4)(byte_to_float(word, 0, bias), byte_to_float(word, 1, bias),                \
                    byte_to_float(word, 2, bias), byte_to_float(word, 3, bias));               \
  }                                                                                            \
  INLINE uint shift_in_##T##2(uint word, float2 x) {                                           \
    asm("{.reg .s32 low, high; cvt.rzi.s32.f32 low, %1; cvt.rzi.s32.f32 high, %2;"             \
        "cvt.pack.sat." ptx_type ".s32.b32 %0, high, low, %0;}"                                \
        : "+r"(word)                                                                           \
        : "f"(x.x), "f"(x.y));                                                                 \
    return word;                                                                               \
  }                                                                                            \
  INLINE T##4 to_##T##4(float4 x) {                                                            \
    return as_##T##4(shift_in_##T##2(shift_in_##T##2(0, x.hi), x.lo));                         \
  }                                                                                            \
  INLINE float8 from_##T##8(T##8 x) { return (float8)(from_##T##4(x.lo), from_##T##4(x.hi)); } \
  INLINE T##8 to_##T##8(float8 x) { return (T##8)(to_##T##4(x.lo), to_##T##4(x.hi)); }
DEFINE_BYTE_CASTS(char, "s8", 128)
DEFINE_BYTE_CASTS(uchar, "u8", 0)
