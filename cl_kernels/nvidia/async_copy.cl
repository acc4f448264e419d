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
#define LOAD_CHUNK(from, offset, valid)                                       \
  ({                                                                          \
    ulong at;                                                                 \
    asm("mad.wide.s32 %0, %2, %3, %1;"                                        \
        : "=l"(at)                                                            \
        : "l"((ulong)(from)), "r"((int)(offset)), "n"((int)sizeof(*(from)))); \
    uint words[4] = {0, 0, 0, 0};                                             \
    asm volatile(                                                             \
        "{.reg .pred p; setp.ne.s32 p, %5, 0;"                                \
        "@p ld.global.nc.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];}"            \
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])      \
        : "l"(at), "r"((int)(valid)));                                        \
    (uint4)(GATHER4(words));                                                  \
  })
#define COMMIT_COPIES asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
