// What the kernels that multiply tiles in local memory have in common. A tile's rows are CHUNKS
// 16-byte chunks long. A work-item has ROWS x COLUMNS vectors of WIDTH sums, at ROW_OF(i) and
// COLUMN_OF(j).
//
//   results, for 2 x 2 warps: +----+----+----+--
//                             | w0 | w2 | w0 |     Warps take turns in blocks of 32 columns by
//                             +----+----+----+--   16 rows (4 with FORM_FMA).
//                             | w1 | w3 | w1 |
//                             +----+----+----+--
//
// Defines:   FORM, SUM, ELEMENT_BYTES, TILE_M, TILE_N, WARPS_M, WARPS_N, CHUNKS, WIDTH
// Also:      those of include/gemm/locate_rows.cl and include/gemm/epilogue.cl

#include "include/gemm/locate_rows.cl"
#include "intrinsics/async_copy.cl"

#define FORM_FMA 0
#define FORM_MMA 1
#define FORM_WGMMA 2

#define THREAD ((uint)get_local_id(0))
#define LANE (THREAD % 32)
#define WARP_M (THREAD / 32 % WARPS_M)
#define WARP_N (THREAD / 32 / WARPS_M % WARPS_N)
#define SUM4 JOIN(SUM, 4)
#define PER_CHUNK (16 / ELEMENT_BYTES)
// Permuting each row spreads a column over all memory banks, in the pattern that wgmma expects.
#define SWIZZLED(row, chunk, chunks) \
  ((row) * (chunks) + ((chunk) ^ ((chunks) == 4 ? (row) >> 1 & 3 : (row)&7)))

#if ELEMENT_BYTES == 1 && (FORM == FORM_FMA || HAS_B_ZERO)
#include "include/add_dot.cl"
#endif
#if FORM == FORM_FMA
#include "include/gemm/tile_step_fma.cl"
#else
#include "include/gemm/tile_step_mma.cl"
#endif
#include "include/gemm/epilogue.cl"
#if !STEP_IS_ASYNCHRONOUS
#define PUBLISH_TILES(stage)
#define AWAIT_MULTIPLIES(pending)
#define SETTLE(sum)
#endif

#define FOR_EACH_VECTOR \
  UNROLL for (int i = 0; i < ROWS; ++i) UNROLL for (int j = 0; j < COLUMNS; ++j)
#define FOR_EACH_SUM FOR_EACH_VECTOR UNROLL for (int e = 0; e < WIDTH; ++e)

INLINE int clamp_column(PARAMETERS, int column) {
  return min(column & -WIDTH, (columns - 1) & -WIDTH) + (column & (WIDTH - 1));
}
