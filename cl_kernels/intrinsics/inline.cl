// INLINE starts every function, so that its arrays can stay in registers.

#define INLINE static inline __attribute__((always_inline))
