// The start and the end of a work-group that attends to one span of keys.
//
// With APPENDS_K, `k` is a cache whose new entries are not there yet. Each is written by the
// work-group that reads it, or by the nearest one. Likewise for `v`.
//
// Defines:   ELEMENT, IS_HALF, DEPTH, APPENDS_K, APPENDS_V, COUNTS_SPLITS (the last group to finish
//            combines the spans)
// Arguments: k, v, k_pitch, v_pitch, depth, q_step; with APPENDS_K k_tokens; with COUNTS_SPLITS
//            counters
// Hooks:     k_batch, v_batch, q_batch, q_row, load_q(offset); with APPENDS_K k_start(batch),
//            added_k(batch, token, channel)
// Also:      those of include/attention/splits.cl

#include "include/attention/splits.cl"
#include "intrinsics/counter.cl"

#if IS_HALF
#define WIDENED(n, stored) JOIN(from_half, n)(stored)
#define NARROWED to_half
#else
#define WIDENED(n, stored) (stored)
#define NARROWED
#endif

INLINE void find_own_share(PARAMETERS, Share* share) {
  int unit = get_group_id(0);
#if SPLITS_KEYS
  TAKE_DIGIT(split, unit, splits);
#else
  const int split = 0;
#endif
  find_share(ARGUMENTS, share, unit, split);
}

INLINE bool owns(const Share* share, int key) {
  return (key >= share->first_key || share->split == 0) &&
         (key < share->end_key || share->split == share->used_splits - 1);
}

#define FIND_ENTRY(cache, size)                                              \
  const int cache##_token = min(i / (size), cache##_tokens - 1);             \
  const int cache##_key = cache##_start(share->batch, 1, 0) + cache##_token; \
  const float cache##_added = added_##cache(share->batch, cache##_token, i % (size), 1, 0)
#define STORE_ENTRY(cache, size)                                                  \
  if (i / (size) < cache##_tokens && owns(share, cache##_key))                    \
  cache[cache##_batch(share->batch) + cache##_key * cache##_pitch + i % (size)] = \
      NARROWED(cache##_added)

// Fills `queries` as [ROWS][DEPTH], and appends. A barrier on both memories must follow.
INLINE void prepare_span(PARAMETERS, const Share* share, __local float* queries) {
  int count = ROWS * DEPTH;
#if APPENDS_K
  count = max(count, k_tokens * DEPTH);
#endif
#if APPENDS_V
  count = max(count, v_tokens * VALUE_DEPTH);
#endif
  // All loads come before any store, so that they wait for memory together.
  EACH_SHARED(i, count) {
    const int start = q_batch(share->batch) + q_row(min(share->first_row + i / DEPTH, rows - 1));
    const float x = load_q(start + min(i % DEPTH, depth - 1) * q_step, 1, 0);
#if APPENDS_K
    FIND_ENTRY(k, DEPTH);
#endif
#if APPENDS_V
    FIND_ENTRY(v, VALUE_DEPTH);
    STORE_ENTRY(v, VALUE_DEPTH);
#endif
#if APPENDS_K
    STORE_ENTRY(k, DEPTH);
#endif
    if (i < ROWS * DEPTH) queries[i] = i % DEPTH < depth ? x : 0;
  }
}

INLINE void hand_over(PARAMETERS, const Share* share, int row, int column, float largest,
                      float total, float sum) {
#if SPLITS_KEYS
  if (share->used_splits > 1) {
    __global float* part = PARTIAL(share->unit, share->split, row);
    part[column] = sum;
    if (column == 0) part[VALUE_DEPTH] = largest, part[VALUE_DEPTH + 1] = total;
    return;
  }
#endif
  store_result(ARGUMENTS, share, row, column, largest, total, sum);
}

// The whole work-group must call it, after hand_over.
INLINE void finish_span(PARAMETERS, const Share* share, __local int* finished) {
#if COUNTS_SPLITS
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (ITEM == 0) {
    const int parts = share->used_splits;
    *finished = parts > 1 ? count_finished(counters + share->unit, parts) + 1 : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (*finished == share->used_splits) combine_splits(ARGUMENTS, share);
#endif
}
