// Kernels that measure what a device can do at best.

// 32 bytes moved by each work-item.
__kernel void copy_ceiling(__global float4* out, __global const float4* in, int rounds) {
  out[get_global_id(0)] = in[get_global_id(0)];
}

#define STEP(x) x = x * factor + addend

// 16 operations for each lane and each of `rounds`. Eight chains hide the latency. Their operands
// come from memory, so none can be folded.
#define ARITHMETIC_CEILING(name, T, lanes)                                                      \
  __kernel void name(__global float##lanes* out, __global const float##lanes* in, int rounds) { \
    const T factor = convert_##T(in[0]);                                                        \
    const T addend = convert_##T(in[1]);                                                        \
    T a = convert_##T(in[get_global_id(0)]), b = a + addend, c = b + addend, d = c + addend;    \
    T e = d + addend, f = e + addend, g = f + addend, h = g + addend;                           \
    for (int i = 0; i < rounds; ++i) {                                                          \
      STEP(a), STEP(b), STEP(c), STEP(d), STEP(e), STEP(f), STEP(g), STEP(h);                   \
    }                                                                                           \
    out[get_global_id(0)] = convert_float##lanes(a + b + c + d + e + f + g + h);                \
  }

ARITHMETIC_CEILING(float_ceiling, float4, 4)
// For a CPU's vector units.
ARITHMETIC_CEILING(wide_ceiling, float16, 16)

#if defined(cl_khr_fp16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
ARITHMETIC_CEILING(half_ceiling, half4, 4)
#endif
