// Attention in floats, without storing the scores. A work-group takes its queries through the keys
// that they see, KEYS at a step, and rescales its sums whenever a row's largest score grows. Eight
// work-items share ROWS queries, in the order that include/gemm/tile_step_fma.cl explains.
//
//    query_tile      key_tile        weight_tile      value_tile        sums, in registers
//   +----------+   +----------+T    +-----------+   +--------------+   +--------------+
//   | QUERIES  | x | KEYS     |  -> | QUERIES   | x | KEYS x       | = | QUERIES x    |
//   | x depth  |   | x depth  | exp | x KEYS    |   | VALUE_CHUNKS |   | VALUE_CHUNKS |
//   +----------+   +----------+     +-----------+   +--------------+   +--------------+
//   A work-item has rows ROW_OF(i), keys PART + 8j, and chunks PART + 8j of the values.
//
// Defines:   ELEMENT, IS_HALF, ROWS, KEYS, DEPTH_CHUNKS, VALUE_CHUNKS
// Arguments: q, k, v, q_pitch, k_pitch, v_pitch, queries, columns, batches/, query_tiles
// Hooks:     q_batch, k_batch, v_batch; score(batch, query, key), store(batch, query, column)
// Also:      those of include/attention/softmax.cl

#include "include/attention/softmax.cl"
#include "include/stage_rows.cl"

#define THREAD ((uint)get_local_id(0))
#define PART (THREAD / 2 % 8)
#define ROW_OF(i) (THREAD / 32 * 4 * ROWS + (i)*4 + THREAD / 16 % 2 * 2 + THREAD % 2)
#define QUERIES (GROUP_SIZE / 8 * ROWS)
#define OWN_KEYS (KEYS / 8)
#define OWN_VALUES (VALUE_CHUNKS / 8)
// In chunks. These spread what a warp touches at once over all memory banks.
#define PITCH (DEPTH_CHUNKS | 1)
#define WEIGHT_PITCH (KEYS / 4 + 2)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); ++i)

// START_ROWS is as copy_rows. The rows are in their tile after FINISH_ROWS and a barrier.
#if IS_HALF
// Meanwhile chunks of four halves wait in registers.
#define MOST(a, b) ((a) > (b) ? (a) : (b))
#define PASSES(chunks) (((chunks) + GROUP_SIZE - 1) / GROUP_SIZE)
#define MOST_PASSES PASSES(MOST(QUERIES, KEYS) * MOST(DEPTH_CHUNKS, VALUE_CHUNKS))

INLINE void load_rows(uint2* waiting, int tile_rows, int tile_chunks, __global const ushort* matrix,
                      int pitch, int first, int rows, int chunks) {
  EACH(pass, PASSES(tile_rows * tile_chunks)) {
    const int row = first + (pass * GROUP_SIZE + THREAD) / tile_chunks;
    const int chunk = (pass * GROUP_SIZE + THREAD) % tile_chunks;
    __global const ushort* from = matrix + row * pitch + chunk * 4;
    waiting[pass] = row < rows && chunk < chunks ? *(__global const uint2*)from : (uint2)0;
  }
}

INLINE void widen_rows(const uint2* waiting, __local uint4* tile, int tile_rows, int tile_chunks,
                       int tile_pitch) {
  EACH(pass, PASSES(tile_rows * tile_chunks)) {
    const int row = (pass * GROUP_SIZE + THREAD) / tile_chunks;
    const int chunk = (pass * GROUP_SIZE + THREAD) % tile_chunks;
    if ((pass + 1) * GROUP_SIZE <= tile_rows * tile_chunks || row < tile_rows) {
      tile[row * tile_pitch + chunk] = as_uint4(from_half4(as_ushort4(waiting[pass])));
    }
  }
}
#define START_ROWS(tile, rows, chunks, pitch, matrix, matrix_pitch, first, end, end_chunk) \
  load_rows(waiting, rows, chunks, matrix, matrix_pitch, first, end, end_chunk)
#define FINISH_ROWS(tile, rows, chunks, pitch) widen_rows(waiting, tile, rows, chunks, pitch)
#else
#define START_ROWS(tile, rows, chunks, pitch, matrix, matrix_pitch, first, end, end_chunk) \
  copy_rows(tile, rows, chunks, pitch, matrix, matrix_pitch, first, end, end_chunk);       \
  COMMIT_COPIES
#define FINISH_ROWS(tile, rows, chunks, pitch) AWAIT_COPIES(0)
#endif
#define START_KEYS(first)                                                                     \
  START_ROWS(key_tile, KEYS, DEPTH_CHUNKS, PITCH, k + k_batch(batch), k_pitch, first, span.y, \
             DEPTH_CHUNKS)

INLINE void multiply_keys(float scores[ROWS][OWN_KEYS], __local const uint4* query_tile,
                          __local const uint4* key_tile) {
  EACH(i, ROWS) EACH(j, OWN_KEYS) scores[i][j] = 0;
  UNROLL_BY(2) for (int chunk = 0; chunk < DEPTH_CHUNKS; ++chunk) {
    float4 x[ROWS];
    EACH(i, ROWS) x[i] = as_float4(query_tile[(ROW_OF(0) + i * 4) * PITCH + chunk]);
    EACH(j, OWN_KEYS) {
      const float4 y = as_float4(key_tile[(PART + j * 8) * PITCH + chunk]);
      EACH(i, ROWS) {
        const float sum = mad(x[i].y, y.y, mad(x[i].x, y.x, scores[i][j]));
        scores[i][j] = mad(x[i].w, y.w, mad(x[i].z, y.z, sum));
      }
    }
  }
}

INLINE void multiply_values(float4 sums[ROWS][OWN_VALUES], __local const float4* weight_tile,
                            __local const uint4* value_tile, int key_count) {
  UNROLL_BY(2) for (int chunk = 0; chunk * 4 < key_count; ++chunk) {
    float weights[ROWS][4];
    EACH(i, ROWS) {
      const float4 four = weight_tile[(ROW_OF(0) + i * 4) * WEIGHT_PITCH + chunk];
      SPREAD4(weights[i], four);
    }
    EACH(key, 4) EACH(j, OWN_VALUES) {
      const float4 y = as_float4(value_tile[(chunk * 4 + key) * VALUE_CHUNKS + j * 8 + PART]);
      EACH(i, ROWS) sums[i][j] = mad((float4)weights[i][key], y, sums[i][j]);
    }
  }
}

KERNEL {
  BIND_ARGUMENTS;
  __local uint4 query_tile[QUERIES * PITCH];
  __local uint4 key_tile[KEYS * PITCH];
  __local uint4 value_tile[KEYS * VALUE_CHUNKS];
  __local float4 weight_tile[QUERIES * WEIGHT_PITCH];
  // A number from each of a query's work-items.
  __local float4 parts[QUERIES][2];
  __local int bounds[2];
  int later_tiles = get_group_id(0);
  TAKE_DIGIT(batch, later_tiles, batches);
  // Later queries see more keys, so they start first.
  const int first_query = (query_tiles - 1 - later_tiles) * QUERIES;
  const int2 span =
      keys_of_group(ARGUMENTS, bounds, batch, first_query, min(QUERIES, queries - first_query));
  const bool warp_has_queries = first_query + (int)(THREAD / 32 * 4 * ROWS) < queries;
#if IS_HALF
  uint2 waiting[MOST_PASSES];
#endif
  START_ROWS(query_tile, QUERIES, DEPTH_CHUNKS, PITCH, q + q_batch(batch), q_pitch, first_query,
             queries, DEPTH_CHUNKS);
  if (IS_HALF) FINISH_ROWS(query_tile, QUERIES, DEPTH_CHUNKS, PITCH);
  START_KEYS(span.x);

  float4 sums[ROWS][OWN_VALUES];
  float largest[ROWS];
  float total[ROWS];
  EACH(i, ROWS) {
    EACH(j, OWN_VALUES) sums[i][j] = 0;
    largest[i] = -INFINITY;
    total[i] = 0;
  }
  NO_UNROLL for (int first = span.x; first < span.y; first += KEYS) {
    FINISH_ROWS(key_tile, KEYS, DEPTH_CHUNKS, PITCH);
    barrier(CLK_LOCAL_MEM_FENCE);
    START_ROWS(value_tile, KEYS, VALUE_CHUNKS, VALUE_CHUNKS, v + v_batch(batch), v_pitch, first,
               span.y, (columns + 3) / 4);
    float scores[ROWS][OWN_KEYS];
    if (warp_has_queries) {
      multiply_keys(scores, query_tile, key_tile);
      EACH(i, ROWS) {
        const int query = min(first_query + (int)ROW_OF(i), queries - 1);
        const int2 visible = visible_keys(ARGUMENTS, batch, query);
        float top = largest[i];
        EACH(j, OWN_KEYS) {
          const int key = first + j * 8 + PART;
          const float x = score(batch, query, min(key, keys - 1), scores[i][j], 1, 0);
          scores[i][j] = IS_VISIBLE(key, visible) ? x : -INFINITY;
          top = fmax(top, scores[i][j]);
        }
        ((__local float*)parts[ROW_OF(i)])[PART] = top;
      }
    }
    FINISH_ROWS(value_tile, KEYS, VALUE_CHUNKS, VALUE_CHUNKS);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first + KEYS < span.y) {
      START_KEYS(first + KEYS);
    }
    if (warp_has_queries) {
      EACH(i, ROWS) {
        const float4 tops = fmax(parts[ROW_OF(i)][0], parts[ROW_OF(i)][1]);
        const float top = fmax(fmax(tops.x, tops.y), fmax(tops.z, tops.w));
        const float shift = SHIFT_FOR(top);
        const float rescale = exp(largest[i] - shift);
        largest[i] = top;
        total[i] *= rescale;
        EACH(j, OWN_VALUES) sums[i][j] *= rescale;
        EACH(j, OWN_KEYS) {
          const float weight = exp(scores[i][j] - shift);
          total[i] += weight;
          ((__local float*)(weight_tile + ROW_OF(i) * WEIGHT_PITCH))[j * 8 + PART] = weight;
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp_has_queries) multiply_values(sums, weight_tile, value_tile, min(KEYS, span.y - first));
  }

  AWAIT_COPIES(0);
  EACH(i, ROWS)((__local float*)parts[ROW_OF(i)])[PART] = total[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(i, ROWS) {
    const int query = first_query + ROW_OF(i);
    const float4 totals = parts[ROW_OF(i)][0] + parts[ROW_OF(i)][1];
    const float whole = whole_weight(ARGUMENTS, batch, min(query, queries - 1), largest[i],
                                     (totals.x + totals.y) + (totals.z + totals.w));
    const float scale = 1 / whole;
    EACH(j, OWN_VALUES) {
      const int column = (j * 8 + PART) * 4;
      const float4 result = IS_VOID(whole) ? (float4)0 : sums[i][j] * scale;
      if (query < queries && column < columns)
        store(batch, query, column, result, columns - column);
    }
  }
}
