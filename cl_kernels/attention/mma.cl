// Attention on halves with tensor cores, without storing the scores. A warp takes 16 queries
// through the keys that its group sees, KEYS at a step, and rescales its sums whenever a row's
// largest score grows.
//
//   local:  | KEYS x K_PITCH | KEYS x V_PITCH | and a second stage, which is being filled
//                   |                 +-----------------------------+
//                   v                                               v
//   warp:   query_words x keys -> scores -> exp -> weight_words x values -> sums
//           16 x DEPTH            16 x KEYS        as halves                16 x VALUE_DEPTH
//   Lane l has queries l / 4 and l / 4 + 8, and pair l % 4 of every 8 keys or columns.
//
// Defines:   ELEMENT, KEYS, DEPTH, VALUE_DEPTH (multiples of 16), FILLS_VALUE_DEPTH,
//            HAS_SHORT_TAIL (a last step of 16 keys, as a class token makes, has code of its own)
// Arguments: q, k, v, q_pitch, k_pitch, v_pitch, queries, columns, depth_chunks, batches/,
//            query_tiles
// Hooks:     q_batch, k_batch, v_batch; score(batch, query, key), store(batch, query, column)
// Also:      those of include/attention/softmax.cl

#include "include/attention/softmax.cl"
#include "include/stage_rows.cl"
#include "intrinsics/warp_exchange.cl"

#define THREAD ((uint)get_local_id(0))
#define LANE (THREAD % 32)
// An odd pitch spreads a column over all memory banks.
#define K_PITCH (DEPTH / 8 + 1)
#define V_PITCH (VALUE_DEPTH / 8 + 1)
#define STAGE_CHUNKS (KEYS * (K_PITCH + V_PITCH))

// Weights too small for a normal float are 0 as halves anyway.
INLINE float quick_exp(float x) { return quick_exp2(x * M_LOG2E_F); }

INLINE void copy_step(PARAMETERS, __local uint4* stage, int batch, int first, int end) {
  copy_rows(stage, KEYS, DEPTH / 8, K_PITCH, k + k_batch(batch), k_pitch, first, end, depth_chunks);
  copy_rows(stage + KEYS * K_PITCH, KEYS, VALUE_DEPTH / 8, V_PITCH, v + v_batch(batch), v_pitch,
            first, end, (columns + 7) / 8);
}

KERNEL {
  BIND_ARGUMENTS;
  __local uint4 stages[2 * STAGE_CHUNKS];
  DECLARE_EXCHANGE;
  __local int bounds[2];
  int later_tiles = get_group_id(0);
  TAKE_DIGIT(batch, later_tiles, batches);
  // Later queries see more keys, so they start first.
  const int query_tile = query_tiles - 1 - later_tiles;
  const int group_start = query_tile * (GROUP_SIZE / 2);
  const int2 span = keys_of_group(ARGUMENTS, bounds, batch, group_start,
                                  min(GROUP_SIZE / 2, queries - group_start));
  copy_step(ARGUMENTS, stages, batch, span.x, span.y);
  COMMIT_COPIES;

  // Queries past the end repeat the last one.
  const int first_query = (query_tile * GROUP_SIZE + THREAD) / 32 * 16;
  const bool warp_has_queries = first_query < queries;
  int rows[2];
  int2 visible[2];
  uint query_words[DEPTH / 16][4];
  UNROLL for (int r = 0; r < 2; ++r) {
    rows[r] = min(first_query + r * 8 + (int)LANE / 4, queries - 1);
    visible[r] = visible_keys(ARGUMENTS, batch, rows[r]);
    __global const uint* query = (__global const uint*)(q + q_batch(batch) + rows[r] * q_pitch);
    UNROLL for (int chunk = 0; chunk < DEPTH / 8; ++chunk) {
      query_words[chunk / 2][chunk % 2 * 2 + r] =
          chunk < depth_chunks ? query[chunk * 4 + LANE % 4] : 0;
    }
  }
  float sums[VALUE_DEPTH / 8][4] = {{0}};
  float largest[2] = {-INFINITY, -INFINITY};
  float total[2] = {0, 0};

  int first = span.x;
  UNROLL for (int is_tail = 0; is_tail <= HAS_SHORT_TAIL; ++is_tail)
      NO_UNROLL for (; first + (HAS_SHORT_TAIL && !is_tail ? 16 : 0) < span.y; first += KEYS) {
    const int taken = is_tail ? 16 : KEYS;
    const int ready = (first - span.x) / KEYS % 2 * STAGE_CHUNKS;
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!is_tail && first + KEYS < span.y)
      copy_step(ARGUMENTS, stages + STAGE_CHUNKS - ready, batch, first + KEYS, span.y);
    COMMIT_COPIES;
    if (!EXCHANGE_HAS_BARRIERS && !warp_has_queries) continue;

    float scores[KEYS / 8][4] = {{0}};
    EXCHANGE_LOOP for (int step = 0; step < DEPTH / 16 * (KEYS / 16); ++step) {
      const int d = step / (KEYS / 16);
      const int n = step % (KEYS / 16);
      if (n * 16 >= taken) continue;
      const int row = n * 16 + LANE / 16 * 8 + LANE % 8;
      MULTIPLY_16X16(scores + 2 * n, query_words[d], stages,
                     ready + row * K_PITCH + d * 2 + LANE / 8 % 2, false);
    }

    uint weight_words[KEYS / 16][4];
    EXCHANGE_LOOP for (int r = 0; r < 2; ++r) {
      float top = largest[r];
      UNROLL for (int i = 0; i < KEYS / 4; ++i) {
        if (i * 4 >= taken) continue;
        const int key = first + i / 2 * 8 + LANE % 4 * 2 + i % 2;
        const float x =
            score(batch, rows[r], min(key, keys - 1), scores[i / 2][2 * r + i % 2], 1, 0);
        scores[i / 2][2 * r + i % 2] = IS_VISIBLE(key, visible[r]) ? x : -INFINITY;
        top = fmax(top, scores[i / 2][2 * r + i % 2]);
      }
      EXCHANGE_LOOP for (int mask = 1; mask <= 2; ++mask) top = fmax(top, SHUFFLE_XOR(top, mask));
      const float shift = SHIFT_FOR(top);
      const float rescale = quick_exp(largest[r] - shift);
      largest[r] = top;
      total[r] *= rescale;
      UNROLL for (int i = 0; i < VALUE_DEPTH / 4; ++i) sums[i / 2][2 * r + i % 2] *= rescale;
      UNROLL for (int n = 0; n < KEYS / 8; ++n) {
        if (n * 8 >= taken) continue;
        const float2 weights =
            (float2)(quick_exp(scores[n][2 * r] - shift), quick_exp(scores[n][2 * r + 1] - shift));
        total[r] += weights.x + weights.y;
        weight_words[n / 2][n % 2 * 2 + r] = as_uint(to_half2(weights));
      }
    }

    EXCHANGE_LOOP for (int step = 0; step < KEYS / 16 * (VALUE_DEPTH / 16); ++step) {
      const int n = step / (VALUE_DEPTH / 16);
      const int e = step % (VALUE_DEPTH / 16);
      if (n * 16 >= taken) continue;
      MULTIPLY_16X16(sums + 2 * e, weight_words[n], stages,
                     ready + KEYS * K_PITCH + (n * 16 + LANE % 16) * V_PITCH + e * 2 + LANE / 16,
                     true);
    }
  }

  AWAIT_COPIES(0);
  EXCHANGE_LOOP for (int r = 0; r < 2; ++r) {
    EXCHANGE_LOOP for (int mask = 1; mask <= 2; ++mask) total[r] += SHUFFLE_XOR(total[r], mask);
    const float whole = whole_weight(ARGUMENTS, batch, rows[r], largest[r], total[r]);
    const float scale = 1 / whole;
    UNROLL for (int e = 0; e < VALUE_DEPTH / 8; ++e) {
      const int column = e * 8 + LANE % 4 * 2;
      const float2 result =
          IS_VOID(whole) ? (float2)0 : (float2)(sums[e][2 * r], sums[e][2 * r + 1]) * scale;
      if (warp_has_queries && (FILLS_VALUE_DEPTH || column < columns))
        store(batch, rows[r], column, result, columns - column);
    }
  }
}
