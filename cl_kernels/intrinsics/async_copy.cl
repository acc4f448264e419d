// Copies of 16-byte chunks into local memory, which overlap with arithmetic where the device can.
//
// COPY_CHUNK copies from element `offset` of `from`. Without `valid` the chunk is zeroed, and
// nothing is read; COPY_OR_FILL_CHUNK sets each of its words to `word` instead. `cache` is CACHED
// or UNCACHED: whether the data also stays in the first-level cache.
// LOAD_CHUNK gives the chunk as a value instead.
// COMMIT_COPIES ends a group of copies. AWAIT_COPIES waits until at most `pending` are unfinished.

#define LOAD_CHUNK(from, offset, valid) \
  ((valid) ? *(__global const uint4*)((from) + (offset)) : (uint4)0)
#define COPY_OR_FILL_CHUNK(cache, to, from, offset, valid, word) \
  *(to) = (valid) ? *(__global const uint4*)((from) + (offset)) : (uint4)(word)
#define COPY_CHUNK(cache, to, from, offset, valid) \
  COPY_OR_FILL_CHUNK(cache, to, from, offset, valid, 0)
#define COMMIT_COPIES
#define AWAIT_COPIES(pending)
