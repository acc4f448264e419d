// The warp-wide matrix instructions, whose operands include/gemm/tile_step_mma.cl draws.
//
// Defines:   SUM_REGISTER, MMA_SHAPE, MMA_TYPES, from DefineTensorCoreTypes

#include "nvidia/async_copy.cl"

// Lane l names row l % 8 of 8 x 16-byte matrix l / 8, and gets word l % 4 of row l / 4 of each.
#define DEFINE_LOAD_MATRICES(name, modifier)                                                    \
  INLINE void name(uint* words, __local const uint4* row) {                                     \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])               \
                 : "r"(LOCAL_ADDRESS(row))                                                      \
                 : "memory");                                                                   \
  }
DEFINE_LOAD_MATRICES(load_matrices, "")
DEFINE_LOAD_MATRICES(load_transposed_matrices, ".trans")

#define MMA(d0, d1, d2, d3, a, b)                                              \
  asm("mma.sync.aligned." MMA_SHAPE ".row.col." MMA_TYPES                      \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
      : SUM_REGISTER(d0), SUM_REGISTER(d1), SUM_REGISTER(d2), SUM_REGISTER(d3) \
      : "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "r"((b)[0]), "r"((b)[1]))

// The instruction would truncate, which shrinks every layer's results a little.
INLINE uint round_to_tf32(uint word) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(as_float(word)));
  return word;
}
