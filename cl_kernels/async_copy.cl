// Copies of 16-byte chunks into local memory, which overlap with arithmetic where the device can.

#if HAS_PTX
#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))
// Without `valid` the chunk is zeroed, and `from` is not read.
INLINE void copy_chunk(__local uint4* to, __global const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(LOCAL_ADDRESS(to)),
               "l"((ulong)from), "r"(valid ? 16 : 0)
               : "memory");
}
#define COMMIT_COPIES asm volatile("cp.async.commit_group;" ::: "memory")
// Waits until at most `pending` committed groups are unfinished.
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#else
INLINE void copy_chunk(__local uint4* to, __global const void* from, bool valid) {
  *to = valid ? *(__global const uint4*)from : (uint4)0;
}
#define COMMIT_COPIES
#define AWAIT_COPIES(pending)
#endif

// A tile's rows are `chunks` long. Permuting each row spreads a column over all memory banks, in
// the pattern that NVIDIA's wgmma expects.
#define SWIZZLED(row, chunk, chunks) \
  ((row) * (chunks) + ((chunk) ^ ((chunks) == 4 ? (row) >> 1 & 3 : (row)&7)))
