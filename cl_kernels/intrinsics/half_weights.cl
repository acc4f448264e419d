// half_weights(word, p, scale, zero) is ROUNDED_WEIGHTS of include/gemm/levels.cl, or nearly so.
// subtract_pairs(a, b) subtracts words that each hold two halves.

#define half_weights ROUNDED_WEIGHTS
#define subtract_pairs(a, b) \
  as_uint(to_half2(from_half2(as_ushort2(a)) - from_half2(as_ushort2(b))))
