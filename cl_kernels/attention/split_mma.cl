// attention/split.cl for halves on tensor cores. Each warp takes 16 keys at a step straight from
// memory into its fragments, with a softmax of its own; the warps meet only at the end.
//
//   lane 4g + t   of the queries (A)   of the keys (B)     of the values (B)
//   takes         row g                keys g and g + 8    keys 2t, 2t + 1, 2t + 8 and 2t + 9
//                 every 4th chunk of 8 channels, from t    every 8th chunk, from g
//   and gets      row g's scores for those 4 keys, and then its sums for chunks 2t and 2t + 1
//
// Defines:   DEPTH and VALUE_DEPTH (multiples of 8, at most 128)
// Hooks:     score(batch, row, key)
// Also:      those of include/attention/span.cl

#include "include/attention/span.cl"
#include "intrinsics/warp_exchange.cl"

#define WARPS (GROUP_SIZE / 32)
#define WARP (ITEM / 32)
#define LANE_G (ITEM / 4 % 8)
#define LANE_T (ITEM % 4)
#define KEY_CHUNKS ((DEPTH + 31) / 32)
#define VALUE_CHUNKS ((VALUE_DEPTH + 63) / 64)
#define OWN_KEY(i) (first + (int)(i) / 2 * 8 + LANE_T * 2 + (int)(i) % 2)

// Zeros past the row's end.
INLINE uint4 chunk_of(__global const ELEMENT* row, int chunk, int chunks, bool always_exists) {
  return always_exists || chunk < chunks ? ((__global const uint4*)row)[chunk] : (uint4)0;
}

// Element e of two chunks.
INLINE uint paired(uint4 x, uint4 y, int e) {
  const uint2 two = e < 4   ? e < 2 ? (uint2)(x.x, y.x) : (uint2)(x.y, y.y)
                      : e < 6 ? (uint2)(x.z, y.z)
                            : (uint2)(x.w, y.w);
  return e % 2 == 0 ? (two.x & 0xffff) | two.y << 16 : two.x >> 16 | (two.y & 0xffff0000);
}

KERNEL {
  BIND_ARGUMENTS;
  __local float queries[ROWS * DEPTH] __attribute__((aligned(32)));
  __local float warp_sums[WARPS][ROWS * VALUE_DEPTH] __attribute__((aligned(32)));
  __local float warp_tops[ROWS][WARPS] __attribute__((aligned(16)));
  __local float warp_totals[ROWS][WARPS] __attribute__((aligned(16)));
  __local int finished;
  DECLARE_EXCHANGE;
  Share share;
  find_own_share(ARGUMENTS, &share);
  if (share.split >= share.used_splits) return;
  __global const ELEMENT* const key_head = k + k_batch(share.batch);
  __global const ELEMENT* const value_head = v + v_batch(share.batch);
  prepare_span(ARGUMENTS, &share, queries);
  const int own_row = min(share.first_row + min(LANE_G, ROWS - 1), rows - 1);
  const int2 visible = visible_keys(ARGUMENTS, share.batch, own_row);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  uint4 query_words[KEY_CHUNKS];
  EACH(c, KEY_CHUNKS) {
    const int chunk = (int)c * 4 + LANE_T;
    __local const float8* query =
        (__local const float8*)queries + min(LANE_G, ROWS - 1) * (DEPTH / 8);
    query_words[c] = chunk < DEPTH / 8 ? as_uint4(to_half8(query[chunk])) : (uint4)0;
  }

  float sums[VALUE_CHUNKS * 8][2] = {{0}};
  float largest = -INFINITY;
  float total = 0;
  NO_UNROLL for (int start = share.first_key; start < share.end_key; start += WARPS * 16) {
    const int first = start + WARP * 16;
    if (!EXCHANGE_HAS_BARRIERS && first >= share.end_key) break;
    uint4 key_words[2][KEY_CHUNKS];
    uint4 value_words[4][VALUE_CHUNKS];
    EACH(n, 2) EACH(c, KEY_CHUNKS) {
      const int key = min(first + (int)n * 8 + LANE_G, share.end_key - 1);
      key_words[n][c] =
          chunk_of(key_head + key * k_pitch, (int)c * 4 + LANE_T, DEPTH / 8, DEPTH % 32 == 0);
    }
    EACH(i, 4) EACH(c, VALUE_CHUNKS) {
      const int key = min(OWN_KEY(i), share.end_key - 1);
      value_words[i][c] = chunk_of(value_head + key * v_pitch, (int)c * 8 + LANE_G, VALUE_DEPTH / 8,
                                   VALUE_DEPTH % 64 == 0);
    }
    const int later = first + GROUP_SIZE + ITEM % 32;
    if (ITEM % 32 < 16 && later < share.end_key) {
      PREFETCH(key_head + later * k_pitch, DEPTH);
      PREFETCH(value_head + later * v_pitch, VALUE_DEPTH);
    }

    float products[2][4] = {{0}};
    EXCHANGE_LOOP for (int part = 0; part < KEY_CHUNKS * 4; ++part) {
      const bool is_low = part / 2 % 2 == 0;
      const uint2 query = is_low ? query_words[part / 4].lo : query_words[part / 4].hi;
      const uint4 key = key_words[part % 2][part / 4];
      MULTIPLY_16X8(products[part % 2], (uint4)(query.x, 0, query.y, 0), is_low ? key.lo : key.hi);
    }
    float weights[4];
    float top = largest;
    EACH(i, 4) {
      const int key = OWN_KEY(i);
      const float x = score(share.batch, own_row, min(key, keys - 1), products[i / 2][i % 2], 1, 0);
      weights[i] = key < share.end_key && IS_VISIBLE(key, visible) ? x : -INFINITY;
      top = fmax(top, weights[i]);
    }
    EXCHANGE_LOOP for (int mask = 1; mask <= 2; ++mask) top = fmax(top, SHUFFLE_XOR(top, mask));
    const float rescale = weight_of(largest, top);
    largest = top;
    total *= rescale;
    EACH(i, 4) total += weights[i] = weight_of(weights[i], top);
    const uint2 weight_words = as_uint2(to_half4((float4)(GATHER(4, weights, 0))));
    EXCHANGE_LOOP for (int e = 0; e < VALUE_CHUNKS * 8; ++e) {
      float own[4] = {sums[e][0] * rescale, sums[e][1] * rescale, 0, 0};
      MULTIPLY_16X8(own, (uint4)(weight_words.x, 0, weight_words.y, 0),
                    (uint2)(paired(value_words[0][e / 8], value_words[1][e / 8], e % 8),
                            paired(value_words[2][e / 8], value_words[3][e / 8], e % 8)));
      sums[e][0] = own[0], sums[e][1] = own[1];
    }
  }

  EXCHANGE_LOOP for (int mask = 1; mask <= 2; ++mask) total += SHUFFLE_XOR(total, mask);
  if (LANE_G < ROWS) {
    if (LANE_T == 0) warp_tops[LANE_G][WARP] = largest, warp_totals[LANE_G][WARP] = total;
    EACH(c, VALUE_CHUNKS) EACH(j, 2) {
      const int chunk = (int)c * 8 + LANE_T * 2 + (int)j;
      float eight[8];
      EACH(e, 8) eight[e] = sums[c * 8 + e][j];
      if (chunk < VALUE_DEPTH / 8)
        ((__local float8*)warp_sums[WARP])[LANE_G * (VALUE_DEPTH / 8) + chunk] =
            (float8)(GATHER(8, eight, 0));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_SHARED(i, ROWS * VALUE_DEPTH) {
    const int row = i / VALUE_DEPTH;
    float top = -INFINITY;
    EACH(w, WARPS) top = fmax(top, warp_tops[row][w]);
    float whole = 0;
    float sum = 0;
    EACH(w, WARPS) {
      const float weight = weight_of(warp_tops[row][w], top);
      whole += warp_totals[row][w] * weight;
      sum += warp_sums[w][i] * weight;
    }
    hand_over(ARGUMENTS, &share, row, i % VALUE_DEPTH, top, whole, sum);
  }
  finish_span(ARGUMENTS, &share, &finished);
}
