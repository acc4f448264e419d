// Precedes every kernel and its generated hooks. Kernel (ops/codegen/kernel.h) gives every template
// the defines below, and those that each one lists. A define that an #if tests always has a value.
// A type T comes with its vector T_V. An argument marked / is a divisor, for QUOTIENT and
// TAKE_DIGIT.
//
// With IN_CHAIN the kernel is a member of a chain (include/chain_table.cl). If it then says
// AWAIT_INPUTS, it may start while earlier launches still run: until that line it must not return,
// nor touch any global memory but that of Kernel::ReadsEarly.
//
// A template may leave its epilogue to `ending(ENDING_PARAMETERS, ...) { BIND_ENDING; ... }`, and
// call that last through a macro CALL_ENDING of its own. Nothing else may then use what came from
// Kernel::ForEnding, since the kernel may be built with other kernels' endings.
//
// Defines:   KERNEL, BIND_ARGUMENTS, PARAMETERS, ARGUMENTS, GROUP_SIZE, IN_CHAIN; BIND_ENDING,
//            ENDING_PARAMETERS, ENDING_ARGUMENTS; USES_DOUBLE, USES_HALF, USES_HALF_ARITHMETIC,
//            USES_BYTES, USES_BIT_CODED_TYPES, USES_ERF

#if USES_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if USES_HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

// The kernels of a bundle (runtime/cl/bundle.h) share what stands under a ONCE_ guard.
#ifndef ONCE_COMMON
#define ONCE_COMMON

#include "intrinsics/inline.cl"

#define PRAGMA(text) _Pragma(#text)
#define UNROLL _Pragma("unroll")
#define UNROLL_BY(count) PRAGMA(unroll count)
#define NO_UNROLL UNROLL_BY(1)
#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

// So that templates can spell a width of 1 like any other.
#define vload1(offset, pointer) ((pointer)[offset])
#define vstore1(value, offset, pointer) ((pointer)[offset] = (value))
// Not through JOIN, which would expand the macros that PoCL has for the bare names.
#define VLOAD_NAME(width) vload##width
#define VSTORE_NAME(width) vstore##width
#define VLOAD(width, pointer) VLOAD_NAME(width)(0, pointer)
#define VSTORE(width, value, pointer) VSTORE_NAME(width)(value, 0, pointer)

// Between vectors and private arrays, by components, so that the arrays surely stay in registers.
#define GATHER4(array) (array)[0], (array)[1], (array)[2], (array)[3]
#define GATHER8(array) GATHER4(array), GATHER4((array) + 4)
#define SPREAD4(array, vector) \
  (array)[0] = (vector).x, (array)[1] = (vector).y, (array)[2] = (vector).z, (array)[3] = (vector).w
#define SPREAD8(array, vector) SPREAD4(array, (vector).lo), SPREAD4((array) + 4, (vector).hi)

// x / name for x >= 0, where name is an argument made by Kernel::Divisor.
#define QUOTIENT(x, name) quotient(x, JOIN(name, _divisor))
INLINE int quotient(int x, uint2 divisor) {
  return (int)(((uint)(((ulong)(uint)x * divisor.x) >> 32) + (uint)x) >> divisor.y);
}
// Declares `digit` as index % name, and divides `index` by it.
#define TAKE_DIGIT(digit, index, name)                      \
  const int digit = (index)-QUOTIENT(index, name) * (name); \
  index = QUOTIENT(index, name)

#define MIN_NAN(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define MAX_NAN(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))

// A CPU traps on division by 0, and of the lowest integer by -1.
#define SAFE_SIGNED(T, b) ((b) == (T)0 || (b) == (T)(-1) ? (T)1 : (b))
#define SAFE_UNSIGNED(T, b) ((b) == (T)0 ? (T)1 : (b))
#define DIVIDE_SIGNED(T, a, b, bits) \
  ((b) == (T)0 || (b) == (T)(-1) ? (a) * (b) : (a) / SAFE_SIGNED(T, b))
#define DIVIDE_UNSIGNED(T, a, b, bits) ((b) == (T)0 ? (T)0 : (a) / SAFE_UNSIGNED(T, b))
#define REMAINDER_SIGNED(T, a, b, bits) ((a) % SAFE_SIGNED(T, b))
#define REMAINDER_UNSIGNED(T, a, b, bits) ((a) % SAFE_UNSIGNED(T, b))

// OpenCL takes shift counts modulo the width.
#define SHIFTS_OUT(T, b, bits) ((b) >= (T)(bits) || (b) < (T)0)
#define SHIFT_LEFT_UNSIGNED(T, a, b, bits) (SHIFTS_OUT(T, b, bits) ? (T)0 : (a) << (b))
#define SHIFT_LEFT_SIGNED SHIFT_LEFT_UNSIGNED
#define SHIFT_RIGHT_UNSIGNED(T, a, b, bits) (SHIFTS_OUT(T, b, bits) ? (T)0 : (a) >> (b))
#define SHIFT_RIGHT_SIGNED(T, a, b, bits) ((a) >> (SHIFTS_OUT(T, b, bits) ? (T)((bits)-1) : (b)))

INLINE long integer_power(long base, long exponent) {
  if (exponent < 0) return base == 1 ? 1 : base == -1 ? 1 - 2 * (exponent & 1) : 0;
  ulong power = 1;
  for (ulong square = base; exponent != 0; exponent >>= 1, square *= square) {
    if (exponent & 1) power *= square;
  }
  return power;
}

#include "intrinsics/arithmetic.cl"
#endif

#if USES_BYTES
#ifndef ONCE_BYTES
#define ONCE_BYTES
#include "intrinsics/bytes.cl"
#endif
#endif
#if USES_ERF
#ifndef ONCE_ERF
#define ONCE_ERF
#include "include/erf.cl"
#endif
#endif
#if USES_HALF
#ifndef ONCE_HALF
#define ONCE_HALF
#include "intrinsics/half.cl"
#endif
#endif
#if USES_BIT_CODED_TYPES
#ifndef ONCE_BIT_CODED_TYPES
#define ONCE_BIT_CODED_TYPES
#include "include/bit_coded_types.cl"
#endif
#endif
