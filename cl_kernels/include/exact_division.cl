// Quotients and roots for devices whose own may be 2.5 and 3 ulp off. One step of Newton's method
// makes every result exact that a float can hold, such as 41 / 41 or a tie.
//
// The residual a - x * y is exact without fma, which some devices only emulate: each factor is cut
// into two halves of 12 bits, whose products fit a float.

#ifndef ONCE_EXACT_DIVISION
#define ONCE_EXACT_DIVISION

#define DEFINE_EXACT_DIVISION(n)                                                           \
  INLINE float##n residual##n(float##n a, float##n x, float##n y) {                        \
    const float##n x_high = as_float##n(as_uint##n(x) & 0xFFFFF000u), x_low = x - x_high;  \
    const float##n y_high = as_float##n(as_uint##n(y) & 0xFFFFF000u), y_low = y - y_high;  \
    return a - x_high * y_high - x_high * y_low - x_low * y_high - x_low * y_low;          \
  }                                                                                        \
  /* The change is NaN for infinities and for division by 0, and -0 must keep its sign. */ \
  INLINE float##n corrected##n(float##n x, float##n change) {                              \
    return fabs(change) > 0 && fabs(change) < INFINITY ? x + change : x;                   \
  }                                                                                        \
  INLINE float##n exact_quotient##n(float##n a, float##n b) {                              \
    const float##n x = a / b;                                                              \
    const float##n rest = residual##n(a, x, b);                                            \
    const float##n change = rest / b;                                                      \
    return corrected##n(x, change);                                                        \
  }                                                                                        \
  INLINE float##n exact_root##n(float##n a) {                                              \
    const float##n x = sqrt(a);                                                            \
    return corrected##n(x, residual##n(a, x, x) / (x + x));                                \
  }

DEFINE_EXACT_DIVISION()
DEFINE_EXACT_DIVISION(2)
DEFINE_EXACT_DIVISION(4)
DEFINE_EXACT_DIVISION(8)
DEFINE_EXACT_DIVISION(16)
#endif
