// Attention for a few rows at a time on GPUs, which reads each key and value once for all of them
// and never stores the scores. A work-group takes its span a TILE of keys at a time, and shares out
// each of three phases differently:
//
//   phase      a work-item takes                      and leaves
//   products   OWN_KEYS whole keys, for every row     products[key][row], in local memory
//   softmax    one row, and every STRIPS-th key       weights[key][row], likewise
//   values     WIDTH columns of every row, and        sums, in registers, which the KEY_LANES
//              every KEY_LANES-th key                 work-items of a column add up at the end
//
// Defines:   SLOTS (ROWS, up to a power of two), OWN_KEYS, WIDTH, VALUE_WORDS (the same in
//            words), PARKS_SUMS, MULTIPLIES_HALVES, FACTOR (weights and values; a vector of
//            WIDTH)
// Hooks:     score(batch, row, key)
// Also:      those of include/attention/span.cl

#include "include/attention/span.cl"

#define TILE (GROUP_SIZE * OWN_KEYS)
#define STRIPS (GROUP_SIZE / SLOTS)
#define PARTS (VALUE_DEPTH / WIDTH)
#define KEY_LANES (GROUP_SIZE / PARTS)
#define SUMS JOIN(float, WIDTH)
#define STORED_VALUES JOIN(ELEMENT, WIDTH)
#if IS_HALF
#define CHUNK 8
#else
#define CHUNK 4
#endif
#define STORED_CHUNK JOIN(ELEMENT, CHUNK)

// So that macros among the arguments are expanded.
#define LOAD_STORED(T, words, pointer) LOAD_WORDS(T, words, pointer)
#define CHUNK_FLOATS JOIN(float, CHUNK)

// Products, then weights with one more key of zeros. Every work-item's sums replace them at the
// end, or with PARKS_SUMS lie after them, out of the registers, between tiles.
#define TILE_FLOATS (2 * TILE * SLOTS + 8)
#define SUM_FLOATS (KEY_LANES * ROWS * VALUE_DEPTH)
#define FIRST_SUM (PARKS_SUMS ? TILE_FLOATS : 0)
#define SCRATCH_FLOATS (TILE_FLOATS > FIRST_SUM + SUM_FLOATS ? TILE_FLOATS : FIRST_SUM + SUM_FLOATS)
#define HAS_VALUES (ITEM < KEY_LANES * PARTS)
#define PARKED(i) \
  ((__local SUMS*)(scratch + FIRST_SUM))[(ITEM / PARTS * ROWS + (int)(i)) * PARTS + ITEM % PARTS]

INLINE float add_chunk(float sum, CHUNK_FLOATS x, CHUNK_FLOATS y) {
  sum = sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;
#if CHUNK == 8
  sum = sum + x.s4 * y.s4 + x.s5 * y.s5 + x.s6 * y.s6 + x.s7 * y.s7;
#endif
  return sum;
}

INLINE void multiply_keys(PARAMETERS, __global const ELEMENT* tile, int count,
                          __local const CHUNK_FLOATS* queries, __local float* products) {
  float sums[OWN_KEYS][SLOTS];
  EACH(j, OWN_KEYS) EACH(i, SLOTS) sums[j][i] = 0;
  if (ITEM < count) {
    OVERLAPPED(chunk, DEPTH / CHUNK) {
      CHUNK_FLOATS y[OWN_KEYS];
      EACH(j, OWN_KEYS) {
        const int at = min(ITEM + (int)j * GROUP_SIZE, count - 1) * k_pitch + chunk * CHUNK;
        y[j] = WIDENED(CHUNK, LOAD_STORED(STORED_CHUNK, 4, tile + at));
      }
      EACH(i, ROWS) {
        const CHUNK_FLOATS x = queries[(int)i * (DEPTH / CHUNK) + chunk];
        EACH(j, OWN_KEYS) sums[j][i] = add_chunk(sums[j][i], x, y[j]);
      }
    }
  }
  EACH(j, OWN_KEYS) {
    EACH(i, SLOTS) products[(ITEM + (int)j * GROUP_SIZE) * SLOTS + (int)i] = sums[j][i];
  }
}

// Of the keys from `start` up to `end`.
INLINE void add_values(PARAMETERS, __global const ELEMENT* tile, int start, int end,
                       __local const FACTOR* weights, FACTOR_V* sums) {
  NO_UNROLL for (int first = start + ITEM / PARTS; first < end; first += KEY_LANES * LOADS) {
    STORED_VALUES stored[LOADS];
    EACH(j, LOADS) {
      const int at = min(first + (int)j * KEY_LANES, end - 1) * v_pitch + ITEM % PARTS * WIDTH;
      stored[j] = LOAD_STORED(STORED_VALUES, VALUE_WORDS, tile + at);
    }
    EACH(j, LOADS) {
#if MULTIPLIES_HALVES
      const FACTOR_V y = JOIN(as_, FACTOR_V)(stored[j]);
#else
      const FACTOR_V y = WIDENED(WIDTH, stored[j]);
#endif
      __local const FACTOR* own = weights + min(first + (int)j * KEY_LANES, TILE) * SLOTS;
      EACH(i, ROWS) sums[i] += own[i] * y;
    }
  }
}

INLINE void multiply_values(PARAMETERS, __global const ELEMENT* tile, int count,
                            __local const FACTOR* weights, SUMS* sums) {
#if MULTIPLIES_HALVES
  // A work-item adds up to 32 terms in half.
  NO_UNROLL for (int start = 0; start < count; start += 32 * KEY_LANES) {
    FACTOR_V parts[ROWS];
    EACH(i, ROWS) parts[i] = 0;
    add_values(ARGUMENTS, tile, start, min(start + 32 * KEY_LANES, count), weights, parts);
    EACH(i, ROWS) sums[i] += JOIN(convert_, SUMS)(parts[i]);
  }
#else
  add_values(ARGUMENTS, tile, 0, count, weights, sums);
#endif
}

KERNEL {
  BIND_ARGUMENTS;
  __local float queries[ROWS * DEPTH] __attribute__((aligned(32)));
  __local float scratch[SCRATCH_FLOATS] __attribute__((aligned(32)));
  // A number from each of a row's work-items, and then one for the row.
  __local float strips[SLOTS * STRIPS] __attribute__((aligned(16)));
  __local float of_row[SLOTS];
  __local int finished;
  __local float* const products = scratch;
  __local FACTOR* const weights = (__local FACTOR*)(scratch + TILE * SLOTS);
  Share share;
  find_own_share(ARGUMENTS, &share);
  if (share.split >= share.used_splits) return;
  __global const ELEMENT* const key_head = k + k_batch(share.batch);
  __global const ELEMENT* const value_head = v + v_batch(share.batch);
  if (share.first_key + ITEM < share.end_key) {
    PREFETCH(key_head + (share.first_key + ITEM) * k_pitch, DEPTH);
    PREFETCH(value_head + (share.first_key + ITEM) * v_pitch, VALUE_DEPTH);
  }
  prepare_span(ARGUMENTS, &share, queries);
  if (ITEM < SLOTS) weights[TILE * SLOTS + ITEM] = 0;

  const int slot = ITEM % SLOTS;
  const int own_row = min(share.first_row + min(slot, ROWS - 1), rows - 1);
  const int2 visible = visible_keys(ARGUMENTS, share.batch, own_row);
  float largest = -INFINITY;
  float total = 0;
#if PARKS_SUMS
  if (HAS_VALUES) EACH(i, ROWS) PARKED(i) = 0;
#else
  SUMS sums[ROWS];
  EACH(i, ROWS) sums[i] = 0;
#endif
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  NO_UNROLL for (int first = share.first_key; first < share.end_key; first += TILE) {
    const int count = min(TILE, share.end_key - first);
    multiply_keys(ARGUMENTS, key_head + first * k_pitch, count,
                  (__local const CHUNK_FLOATS*)queries, products);
    barrier(CLK_LOCAL_MEM_FENCE);

    float top = largest;
    OVERLAPPED(j, TILE / STRIPS) {
      const int key = first + ITEM / SLOTS + j * STRIPS;
      const int at = ITEM + j * GROUP_SIZE;
      const float x = score(share.batch, own_row, min(key, keys - 1), products[at], 1, 0);
      products[at] = key < share.end_key && IS_VISIBLE(key, visible) ? x : -INFINITY;
      top = fmax(top, products[at]);
    }
    strips[slot * STRIPS + ITEM / SLOTS] = top;
    barrier(CLK_LOCAL_MEM_FENCE);
    OVERLAPPED(j, STRIPS / 4) {
      const float4 tops = ((__local const float4*)strips)[slot * (STRIPS / 4) + j];
      top = fmax(top, fmax(fmax(tops.x, tops.y), fmax(tops.z, tops.w)));
    }
    const float rescale = weight_of(largest, top);
    if (ITEM < SLOTS) of_row[ITEM] = rescale;
    largest = top;
    total *= rescale;
    OVERLAPPED(j, TILE / STRIPS) {
      const float weight = weight_of(products[ITEM + j * GROUP_SIZE], top);
      weights[ITEM + j * GROUP_SIZE] = weight;
      total += weight;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (HAS_VALUES) {
#if PARKS_SUMS
      SUMS sums[ROWS];
      EACH(i, ROWS) sums[i] = 0;
#else
      EACH(i, ROWS) sums[i] *= of_row[i];
#endif
      multiply_values(ARGUMENTS, value_head + first * v_pitch, count, weights, sums);
#if PARKS_SUMS
      EACH(i, ROWS) PARKED(i) = PARKED(i) * of_row[i] + sums[i];
#endif
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
#if !PARKS_SUMS
  if (HAS_VALUES) EACH(i, ROWS) PARKED(i) = sums[i];
#endif
  strips[slot * STRIPS + ITEM / SLOTS] = total;
  if (ITEM < SLOTS) of_row[ITEM] = largest;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_SHARED(i, ROWS * VALUE_DEPTH) {
    const int row = i / VALUE_DEPTH;
    float sum = 0;
    OVERLAPPED(j, KEY_LANES) sum += scratch[FIRST_SUM + j * ROWS * VALUE_DEPTH + i];
    float4 totals = 0;
    OVERLAPPED(j, STRIPS / 4) { totals += ((__local const float4*)strips)[row * (STRIPS / 4) + j]; }
    hand_over(ARGUMENTS, &share, row, i % VALUE_DEPTH, of_row[row],
              (totals.x + totals.y) + (totals.z + totals.w), sum);
  }
  finish_span(ARGUMENTS, &share, &finished);
}
