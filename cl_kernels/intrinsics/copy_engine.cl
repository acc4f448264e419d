// The ring of stages of gemm/tma.cl, as include/gemm/tile_step_mma.cl reads them. Channels past
// the last arrive as zeros. In this form the multiplying work-items copy each stage when they
// need it, which is slow: it lets any device test the layout.
//
// open_ring is for all work-items. With HAS_COPYING_WARP, start_copy fills the next stage once that
// is free. await_copy gives the next stage, and release_stage frees the one that was `age` calls of
// it ago. WARP_BARRIER orders a warp's local memory.

#define HAS_COPYING_WARP 0
#define WARP_BARRIER barrier(CLK_LOCAL_MEM_FENCE)

typedef struct {
  __local uint4* stages;
} Ring;

INLINE void open_ring(PARAMETERS, Ring* ring, __local uint4* stages, __local ulong* signals) {
  ring->stages = stages;
}

INLINE __local const uint4* await_copy(PARAMETERS, Ring* ring, int first_row, int first_column,
                                       int first_channel) {
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int at = THREAD; at < STAGE_CHUNKS; at += GROUP_SIZE) {
    const int line = at / CHUNKS;
    const int along = at % CHUNKS * PER_CHUNK;
    const int k = first_channel + along;
    __local uint4* to = ring->stages + SWIZZLED(line, at % CHUNKS, CHUNKS);
    if (line < TILE_M) {
      const int row = first_row + line;
      COPY_CHUNK(UNCACHED, to, a, row * a_pitch + k, k < a_channels);
    } else {
#if B_IS_TURNED
      const int row = first_channel + (line - TILE_M) % 64;
      const int column = first_column + ((line - TILE_M) & -64) + along;
      COPY_CHUNK(UNCACHED, to, b, row * b_pitch + column, row < channels);
#else
      const int column = first_column + COPIED_COLUMN(line - TILE_M);
      COPY_CHUNK(UNCACHED, to, b, column * b_pitch + k, k < a_channels);
#endif
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return ring->stages;
}

INLINE void release_stage(Ring* ring, int age) {}
