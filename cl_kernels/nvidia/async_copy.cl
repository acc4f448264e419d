// intrinsics/async_copy.cl in PTX.

#define CACHED "ca"
#define UNCACHED "cg"

#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))
// The address is formed here because the compiler would spend five instructions on it.
#define COPY_CHUNK(cache, to, from, offset, valid)                                               \
  asm volatile(                                                                                  \
      "{.reg .b64 at; mad.wide.s32 at, %2, %3, %1;"                                              \
      "cp.async." cache ".shared.global.L2::128B [%0], [at], 16, %4;}" ::"r"(LOCAL_ADDRESS(to)), \
      "l"((ulong)(from)), "r"((int)(offset)), "n"((int)sizeof(*(from))), "r"((valid) ? 16 : 0)   \
      : "memory")
#define COPY_OR_FILL_CHUNK(cache, to, from, offset, valid, word)                            \
  asm volatile(                                                                             \
      "{.reg .b64 at; .reg .pred p; mad.wide.s32 at, %2, %3, %1; setp.ne.s32 p, %4, 0;"     \
      "@p cp.async." cache                                                                  \
      ".shared.global.L2::128B [%0], [at], 16;"                                             \
      "@!p st.shared.v4.b32 [%0], {%5, %5, %5, %5};}" ::"r"(LOCAL_ADDRESS(to)),             \
      "l"((ulong)(from)), "r"((int)(offset)), "n"((int)sizeof(*(from))), "r"((int)(valid)), \
      "r"(word)                                                                             \
      : "memory")
// Only whole chunks can pass the first-level cache by.
#define COPY_HALVES(cache, to, from, offset, valid)                                      \
  asm volatile(                                                                          \
      "{.reg .b64 at; mad.wide.s32 at, %2, 2, %1;"                                       \
      "cp.async.ca.shared.global.L2::128B [%0], [at], 8, %3;}" ::"r"(LOCAL_ADDRESS(to)), \
      "l"((ulong)(from)), "r"((int)(offset)), "r"((valid) ? 8 : 0)                       \
      : "memory")
#define WIDEN_HALVES(chunk) *(chunk) = as_uint4(from_half4(as_ushort4((chunk)->lo)))
#define COMMIT_COPIES asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
