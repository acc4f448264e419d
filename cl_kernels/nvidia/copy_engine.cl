// intrinsics/copy_engine.cl on Hopper's tensor memory accelerator. Each stage has two barriers in
// local memory: `full` counts the bytes that arrive, and `free` the warps that are done.
//
// The engine reads a 128-byte description of each matrix from global memory. OpenCL gives the host
// no addresses, so each work-group writes its own.
//
// Defines:   ELEMENT_CODE (the engine's number for the type; it rounds floats to tf32)

#define HAS_COPYING_WARP 1
#define IS_COPYING_WARP (warp_number() == WARPS_M)
#define WARP_BARRIER asm volatile("bar.warp.sync -1;" ::: "memory")
#define DESCRIPTION_BYTES 128

typedef struct {
  __local uint4* stages;
  uint full;
  uint free;
  ulong descriptions;
  uint stage;
  // Changes with each round.
  uint parity;
} Ring;

// The shuffle tells the assembler that all lanes agree.
INLINE uint warp_number(void) {
  uint warp = THREAD / 32;
  asm("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warp));
  return warp;
}

#define SET(field, bits, operands) \
  HIDDEN "tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], " operands ";\n"
#define DESCRIBE_MATRIX(draft, pointer, rank)                                                \
  asm volatile(SET("global_address", "b64", "%1") SET("rank", "b32", "%2")                   \
                   SET("elemtype", "b32", "%3") SET("swizzle_mode", "b32", "3")::"r"(draft), \
               "l"((ulong)(pointer)), "n"(rank - 1), "n"(ELEMENT_CODE)                       \
               : "memory")
// A copy takes `box` of the axis's `extent`.
#define DESCRIBE_AXIS(draft, axis, extent, box)                                   \
  asm volatile(SET("global_dim", "b32", "%1, %2") SET("box_dim", "b32", "%1, %3") \
                   SET("element_stride", "b32", "%1, 1")::"r"(draft),             \
               "n"(axis), "r"(extent), "n"(box)                                   \
               : "memory")
#define DESCRIBE_OUTER_AXIS(draft, axis, extent, box, stride)                    \
  DESCRIBE_AXIS(draft, axis, extent, box);                                       \
  asm volatile(SET("global_stride", "b64", "%1, %2")::"r"(draft), "n"(axis - 1), \
               "l"((ulong)(stride)*ELEMENT_BYTES)                                \
               : "memory")

INLINE void describe_a(PARAMETERS, uint draft) {
  DESCRIBE_MATRIX(draft, a, 2);
  DESCRIBE_AXIS(draft, 0, a_channels, STEP_CHANNELS);
  DESCRIBE_OUTER_AXIS(draft, 1, rows, TILE_M, a_pitch);
}

INLINE void describe_b(PARAMETERS, uint draft) {
#if B_IS_TURNED
  DESCRIBE_MATRIX(draft, b, 2);
  DESCRIBE_AXIS(draft, 0, columns, 64);
  DESCRIBE_OUTER_AXIS(draft, 1, channels, STEP_CHANNELS, b_pitch);
#else
  // Three axes take each block of columns in the order of COPIED_COLUMN.
  DESCRIBE_MATRIX(draft, b, 5);
  DESCRIBE_AXIS(draft, 0, a_channels, STEP_CHANNELS);
  DESCRIBE_OUTER_AXIS(draft, 1, 2, 2, b_pitch);
  DESCRIBE_OUTER_AXIS(draft, 2, 4, 4, (long)b_pitch * STORE_WIDTH);
  DESCRIBE_OUTER_AXIS(draft, 3, STORE_WIDTH / 2, STORE_WIDTH / 2, (long)b_pitch * 2);
  DESCRIBE_OUTER_AXIS(draft, 4, columns / COLUMN_BLOCK, TILE_N / COLUMN_BLOCK,
                      (long)b_pitch * COLUMN_BLOCK);
#endif
}

INLINE void open_ring(PARAMETERS, Ring* ring, __local uint4* stages, __local ulong* signals) {
  *ring = (Ring){stages,
                 LOCAL_ADDRESS(signals),
                 LOCAL_ADDRESS(signals + STAGES),
                 (ulong)descriptions + get_group_id(0) * 2 * DESCRIPTION_BYTES,
                 0,
                 0};
  const uint warp = warp_number();
  if (warp < 2) {
    __local uint* draft = (__local uint*)stages + warp * 32;
    draft[LANE] = 0;
    WARP_BARRIER;
    if (THREAD == 0) describe_a(ARGUMENTS, LOCAL_ADDRESS(draft));
    if (THREAD == 32) describe_b(ARGUMENTS, LOCAL_ADDRESS(draft));
    WARP_BARRIER;
    asm volatile(HIDDEN
                 "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync."
                 "aligned [%0], [%1], 128;" ::"l"(ring->descriptions + warp * DESCRIPTION_BYTES),
                 "r"(LOCAL_ADDRESS(draft))
                 : "memory");
    asm volatile(HIDDEN "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;\n" HIDDEN
                        "cp.async.bulk.commit_group;\n" HIDDEN
                        "cp.async.bulk.wait_group.read 0;" ::"l"(ring->descriptions +
                                                                 warp * DESCRIPTION_BYTES)
                 : "memory");
  } else if (warp == 2 && LANE == 0) {
    UNROLL for (int i = 0; i < 2 * STAGES; ++i) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(ring->full + 8 * i),
                   "r"(i < STAGES ? 1 : WARPS_M)
                   : "memory");
    }
  }
  asm volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory");
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

INLINE void await_signal(uint signal, uint parity) {
  uint has_come;
  do {
    asm volatile(
        "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
        "p;}"
        : "=r"(has_come)
        : "r"(signal), "r"(parity)
        : "memory");
  } while (!has_come);
}

// Gives the stage that it leaves.
INLINE __local uint4* advance(Ring* ring) {
  __local uint4* stage = ring->stages + ring->stage * STAGE_CHUNKS;
  if (++ring->stage == STAGES) ring->stage = 0, ring->parity ^= 1;
  return stage;
}

#define COPY_BOX(rank, coordinates, to, description, signal, x, y)                                 \
  asm volatile(HIDDEN                                                                              \
               "cp.async.bulk.tensor." rank                                                        \
               ".shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, " coordinates \
               "], [%2];" ::"r"(LOCAL_ADDRESS(to)),                                                \
               "l"(description), "r"(signal), "r"(x), "r"(y)                                       \
               : "memory")

INLINE void start_copy(Ring* ring, int first_row, int first_column, int first_channel) {
  const uint full = ring->full + 8 * ring->stage;
  // A new barrier counts as having finished the round before the first.
  await_signal(ring->free + 8 * ring->stage, ring->parity ^ 1);
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(full),
               "n"(16 * STAGE_CHUNKS)
               : "memory");
  __local uint4* a_tile = advance(ring);
  __local uint4* b_tile = a_tile + TILE_M * CHUNKS;
  const ulong of_b = ring->descriptions + DESCRIPTION_BYTES;
  COPY_BOX("2d", "{%3, %4}", a_tile, ring->descriptions, full, first_channel, first_row);
#if B_IS_TURNED
  UNROLL for (int n = 0; n < TILE_N; n += 64) {
    COPY_BOX("2d", "{%3, %4}", b_tile + n * CHUNKS, of_b, full, first_column + n, first_channel);
  }
#else
  COPY_BOX("5d", "{%3, 0, 0, 0, %4}", b_tile, of_b, full, first_channel,
           first_column / COLUMN_BLOCK);
#endif
}

INLINE __local const uint4* await_copy(PARAMETERS, Ring* ring, int first_row, int first_column,
                                       int first_channel) {
  await_signal(ring->full + 8 * ring->stage, ring->parity);
  return advance(ring);
}

INLINE void release_stage(Ring* ring, int age) {
  const uint stage = ring->stage + (ring->stage < age ? STAGES : 0) - age;
  if (LANE != 0) return;
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(ring->free + 8 * stage) : "memory");
}
