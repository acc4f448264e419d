// The multiply step of product_tiled.cl with Hopper's wgmma: four warps multiply 64 rows straight
// from local memory, asynchronously. Results lie in lanes as those of mma do.

// The compiler refuses these instructions, so they pass through it as comments; see EnableWgmma.
#define HIDDEN "//wgmma:"

#define SUMS_4(i, j, e)                                                                          \
  SUM_REGISTER(sums[i][j][e]), SUM_REGISTER(sums[i][j][e + 1]), SUM_REGISTER(sums[i + 1][j][e]), \
      SUM_REGISTER(sums[i + 1][j][e + 1])
#define SUMS_16(i, j) SUMS_4(i, j, 0), SUMS_4(i, j, 2), SUMS_4(i, j, 4), SUMS_4(i, j, 6)
#define TEN(tens)                                                                         \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens \
  "6, %" #tens "7, %" #tens "8, %" #tens "9, "

#if TILE_N == 64
#define INSTRUCTION_N "64"
#define INSTRUCTION_COLUMNS 2
#define OPERANDS "{" TEN() TEN(1) TEN(2) "%30, %31}, %32, %33"
#define SUMS(i, j) SUMS_16(i, j), SUMS_16(i, j + 1)
#else
#define INSTRUCTION_N "128"
#define INSTRUCTION_COLUMNS 4
#define OPERANDS "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60, %61, %62, %63}, %64, %65"
#define SUMS(i, j) SUMS_16(i, j), SUMS_16(i, j + 1), SUMS_16(i, j + 2), SUMS_16(i, j + 3)
#endif

// The tile's address, the distance between groups of 8 rows, and the swizzle, in units of chunks.
INLINE ulong describe(__local const uint4* tile) {
  const ulong swizzle = CHUNKS == 8 ? 1 : 2;
  return (LOCAL_ADDRESS(tile) >> 4 & 0x3fff) | 1ul << 16 | (8ul * CHUNKS) << 32 | swizzle << 62;
}

INLINE void multiply_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                           __local const uint4* b_tile) {
  const ulong a_start = describe(a_tile + WARP_M / 4 * 64 * CHUNKS);
  const ulong b_start = describe(b_tile);
  asm volatile(HIDDEN "wgmma.fence.sync.aligned;" ::: "memory");
  UNROLL for (int k = 0; k < CHUNKS; k += 2) {
    UNROLL for (int i = 0; i < ROWS; i += 2) {
      UNROLL for (int j = 0; j < COLUMNS; j += INSTRUCTION_COLUMNS) {
        asm volatile(HIDDEN "wgmma.mma_async.sync.aligned.m64n" INSTRUCTION_N WGMMA_TYPES
                            " " OPERANDS WGMMA_OPTIONS ";"
                     : SUMS(i, j)
                     : "l"(a_start + i * 8 * WARPS_M * CHUNKS + k),
                       "l"(b_start + j * 32 * CHUNKS + k));
      }
    }
  }
  asm volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory");
}

#define PUBLISH_TILES asm volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory")
#define AWAIT_MULTIPLIES(pending) \
  asm volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")
// Keeps the compiler from reading a sum before the wait.
#define SETTLE(sum) asm volatile("" : SUM_REGISTER(sum)::"memory")
