// The multiply step of gemm/tiled.cl with Hopper's wgmma: four warps multiply 64 rows straight
// from local memory, asynchronously. Results lie in lanes as those of mma do.
//
//                             b_tile: TILE_N x 2 chunks
//   a_tile: 64 x 2 chunks     +---------------------+
//     rows  0-15  ->  warp 0  |  sums[i], sums[i+1] |   One instruction, for each even i and each
//     rows 16-31  ->  warp 1  |                     |   pair of chunks. Its operands are two
//     rows 32-47  ->  warp 2  |                     |   descriptors of swizzled local memory.
//     rows 48-63  ->  warp 3  +---------------------+
//
// Defines:   WGMMA_TYPES, WGMMA_OPTIONS, from DefineTensorCoreTypes

// The compiler refuses these instructions, so they pass through it as comments; see EnableWgmma.
#define HIDDEN "//wgmma:"

#define SUMS_4(i, j, e)                                                                          \
  SUM_REGISTER(sums[i][j][e]), SUM_REGISTER(sums[i][j][e + 1]), SUM_REGISTER(sums[i + 1][j][e]), \
      SUM_REGISTER(sums[i + 1][j][e + 1])
#define SUMS_16(i, j) SUMS_4(i, j, 0), SUMS_4(i, j, 2), SUMS_4(i, j, 4), SUMS_4(i, j, 6)
#define TEN(tens)                                                                         \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens \
  "6, %" #tens "7, %" #tens "8, %" #tens "9, "

#define SUMS_32(i, j) SUMS_16(i, j), SUMS_16(i, j + 1)
#define SUMS_64(i, j) SUMS_32(i, j), SUMS_32(i, j + 2)
#define THIRTY "{" TEN() TEN(1) TEN(2)
#define SIXTY THIRTY TEN(3) TEN(4) TEN(5)
#define NINETY SIXTY TEN(6) TEN(7) TEN(8)

// One instruction spans the tile's columns.
#if TILE_N == 32
#define OPERANDS "{" TEN() "%10, %11, %12, %13, %14, %15}, %16, %17"
#define SUMS(i) SUMS_16(i, 0)
#elif TILE_N == 64
#define OPERANDS THIRTY "%30, %31}, %32, %33"
#define SUMS(i) SUMS_32(i, 0)
#elif TILE_N == 96
#define OPERANDS THIRTY TEN(3) "%40, %41, %42, %43, %44, %45, %46, %47}, %48, %49"
#define SUMS(i) SUMS_32(i, 0), SUMS_16(i, 2)
#elif TILE_N == 128
#define OPERANDS SIXTY "%60, %61, %62, %63}, %64, %65"
#define SUMS(i) SUMS_64(i, 0)
#elif TILE_N == 160
#define OPERANDS SIXTY TEN(6) "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79}, %80, %81"
#define SUMS(i) SUMS_64(i, 0), SUMS_16(i, 4)
#elif TILE_N == 192
#define OPERANDS NINETY "%90, %91, %92, %93, %94, %95}, %96, %97"
#define SUMS(i) SUMS_64(i, 0), SUMS_32(i, 4)
#elif TILE_N == 256
#define OPERANDS \
  NINETY TEN(9) TEN(10) TEN(11) "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129"
#define SUMS(i) SUMS_64(i, 0), SUMS_64(i, 4)
#endif
#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

// An address in chunks, with the distances between turned blocks and between groups of 8 rows, and
// the swizzle, which goes by the address.
INLINE ulong describe(uint chunk) {
  return upsample((CHUNKS == 8 ? 1u : 2u) << 30 | 8 * CHUNKS, chunk + (64u * CHUNKS << 16));
}

INLINE void multiply_shifted_tiles(SUM sums[ROWS][COLUMNS][WIDTH], __local const uint4* a_tile,
                                   uint shift, __local const uint4* b_tile) {
  // A shuffle tells the assembler that all lanes agree, so it keeps the addresses once a warp.
  uint warp_group = WARP_M / 4;
  asm("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warp_group));
  const uint a_start = (LOCAL_ADDRESS(a_tile) >> 4 & 0x3fff) + (shift + warp_group * 64) * CHUNKS;
  const uint b_start = LOCAL_ADDRESS(b_tile) >> 4 & 0x3fff;
  asm volatile(HIDDEN "wgmma.fence.sync.aligned;" ::: "memory");
  UNROLL for (int k = 0; k < CHUNKS; k += 2) {
    UNROLL for (int i = 0; i < ROWS; i += 2) {
      asm volatile(HIDDEN "wgmma.mma_async.sync.aligned.m64n" TEXT_OF(TILE_N) WGMMA_TYPES
                   " " OPERANDS WGMMA_OPTIONS ";"
                   : SUMS(i)
                   : "l"(describe(a_start + i * 8 * WARPS_M * CHUNKS + k)),
                     "l"(describe(b_start + k * (B_IS_TURNED ? 8 * CHUNKS : 1))));
    }
  }
  asm volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Hands the chunks that this work-item copied to the tensor cores, which would truncate floats.
INLINE void publish_tiles(__local uint4* stage) {
#if ELEMENT_BYTES == 4
  __local uint4* mine = stage + SWIZZLED(THREAD / CHUNKS, THREAD % CHUNKS, CHUNKS);
  UNROLL for (int i = 0; i < (TILE_M + TILE_N) * CHUNKS / GROUP_SIZE; ++i) {
    const uint4 words = mine[i * GROUP_SIZE];
    mine[i * GROUP_SIZE] = (uint4)(round_to_tf32(words.x), round_to_tf32(words.y),
                                   round_to_tf32(words.z), round_to_tf32(words.w));
  }
#endif
  asm volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory");
}

#define STEP_IS_ASYNCHRONOUS 1
#define PUBLISH_TILES publish_tiles
#define AWAIT_MULTIPLIES(pending) \
  asm volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")
// Keeps the compiler from reading a sum before the wait.
#define SETTLE(sum) asm volatile("" : SUM_REGISTER(sum)::"memory")
