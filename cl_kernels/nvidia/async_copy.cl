// Copies of 16-byte chunks into local memory, which overlap with arithmetic where the device can.

// Whether a copy also leaves its data in the first-level cache.
#define CACHED "ca"
#define UNCACHED "cg"

#if HAS_PTX
#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))
// Copies from element `offset` of `from`. Without `valid` the chunk is zeroed, and nothing is read.
// The address is formed here because the compiler would spend five instructions on it.
#define COPY_CHUNK(cache, to, from, offset, valid)                                               \
  asm volatile(                                                                                  \
      "{.reg .b64 at; mad.wide.s32 at, %2, %3, %1;"                                              \
      "cp.async." cache ".shared.global.L2::128B [%0], [at], 16, %4;}" ::"r"(LOCAL_ADDRESS(to)), \
      "l"((ulong)(from)), "r"((int)(offset)), "n"((int)sizeof(*(from))), "r"((valid) ? 16 : 0)   \
      : "memory")
// The same, with each word of a chunk that is not valid set to `word`.
#define COPY_OR_FILL_CHUNK(cache, to, from, offset, valid, word)                            \
  asm volatile(                                                                             \
      "{.reg .b64 at; .reg .pred p; mad.wide.s32 at, %2, %3, %1; setp.ne.s32 p, %4, 0;"     \
      "@p cp.async." cache                                                                  \
      ".shared.global.L2::128B [%0], [at], 16;"                                             \
      "@!p st.shared.v4.b32 [%0], {%5, %5, %5, %5};}" ::"r"(LOCAL_ADDRESS(to)),             \
      "l"((ulong)(from)), "r"((int)(offset)), "n"((int)sizeof(*(from))), "r"((int)(valid)), \
      "r"(word)                                                                             \
      : "memory")
#define COMMIT_COPIES asm volatile("cp.async.commit_group;" ::: "memory")
// Waits until at most `pending` committed groups are unfinished.
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#else
#define COPY_OR_FILL_CHUNK(cache, to, from, offset, valid, word) \
  *(to) = (valid) ? *(__global const uint4*)((from) + (offset)) : (uint4)(word)
#define COPY_CHUNK(cache, to, from, offset, valid) \
  COPY_OR_FILL_CHUNK(cache, to, from, offset, valid, 0)
#define COMMIT_COPIES
#define AWAIT_COPIES(pending)
#endif

// A tile's rows are `chunks` long. Permuting each row spreads a column over all memory banks, in
// the pattern that NVIDIA's wgmma expects.
#define SWIZZLED(row, chunk, chunks) \
  ((row) * (chunks) + ((chunk) ^ ((chunks) == 4 ? (row) >> 1 & 3 : (row)&7)))
