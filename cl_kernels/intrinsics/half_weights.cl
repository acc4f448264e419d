// half_weights(word, p, scale, zero) is ROUNDED_WEIGHTS of include/gemm/levels.cl, or nearly so.

#define half_weights ROUNDED_WEIGHTS
