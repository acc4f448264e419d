// The error function without branches, which drivers' own have or run lane by lane. It is a minimax
// rational fit, within 6e-7 of the true value relatively, and exactly 1 from where that rounds
// to 1.

#define DEFINE_ERF(n)                                                       \
  INLINE float##n rational_erf##n(float##n x) {                             \
    const float##n t = x * x;                                               \
    float##n p = t * 2.0500595e-06f + 0.00028488354f;                       \
    p = (((p * t + 0.003765695f) * t + 0.05274896f) * t + 0.19040841f) * t; \
    float##n q = t * 3.809147e-05f + 0.0011625527f;                         \
    q = (((q * t + 0.014969373f) * t + 0.114109896f) * t + 0.5020778f) * t; \
    const float##n y = x * TWO_ULP_QUOTIENT(n, p + 1.1283791f, q + 1);      \
    return t > 15.3664f || fabs(y) > 1.0f ? copysign((float##n)1, x) : y;   \
  }
DEFINE_ERF()
DEFINE_ERF(2)
DEFINE_ERF(4)
DEFINE_ERF(8)
DEFINE_ERF(16)
