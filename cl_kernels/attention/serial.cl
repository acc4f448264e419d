// Attention for a few rows at a time on CPUs, which reads each key and value once for all of them
// and never stores the scores. A lone work-item takes its span a TILE of keys at a time. Vectors
// run along the channels for the products, which are then folded into vectors along the keys.
//
// Hooks:     score(batch, row, key), of 8 keys
// Defines:   those of include/attention/span.cl; DEPTH and VALUE_DEPTH are multiples of 8

#include "include/attention/span.cl"

#define TILE 32
#define LOOP(i, count) NO_UNROLL for (int i = 0; i < (count); ++i)
#define LOAD8(pointer) WIDENED(8, vload8(0, pointer))

// Neighbouring lanes added: the first's in the low half, the second's in the high one.
INLINE float8 add_pairs(float8 a, float8 b) {
  return (float8)(a.even, b.even) + (float8)(a.odd, b.odd);
}

// Of one query with 8 keys.
INLINE float8 multiply_keys(__local const float* query, const float8 block[DEPTH / 8][8]) {
  float8 sums[8];
  EACH(j, 8) sums[j] = 0;
  LOOP(c, DEPTH / 8) EACH(j, 8) sums[j] += vload8(c, query) * block[c][j];
  return add_pairs(add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3])),
                   add_pairs(add_pairs(sums[4], sums[5]), add_pairs(sums[6], sums[7])));
}

KERNEL {
  BIND_ARGUMENTS;
  __local int finished;
  Share share;
  find_own_share(ARGUMENTS, &share);
  if (share.split >= share.used_splits) return;
  __global const ELEMENT* const key_head = k + k_batch(share.batch);
  __global const ELEMENT* const value_head = v + v_batch(share.batch);
  __local float queries[ROWS * DEPTH] __attribute__((aligned(32)));
  float8 sums[ROWS][VALUE_DEPTH / 8];
  float8 totals[ROWS];
  float largest[ROWS];
  prepare_span(ARGUMENTS, &share, queries);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  LOOP(i, ROWS) {
    LOOP(c, VALUE_DEPTH / 8) sums[i][c] = 0;
    totals[i] = 0;
    largest[i] = -INFINITY;
  }

  NO_UNROLL for (int first = share.first_key; first < share.end_key; first += TILE) {
    const int count = min(TILE, share.end_key - first);
    const int blocks = (count + 7) / 8;
    float8 weights[ROWS][TILE / 8];
    LOOP(b, blocks) {
      float8 block[DEPTH / 8][8];
      LOOP(j, 8) {
        __global const ELEMENT* key = key_head + (first + min(b * 8 + j, count - 1)) * k_pitch;
        LOOP(c, DEPTH / 8) block[c][j] = LOAD8(key + c * 8);
      }
      LOOP(i, ROWS) weights[i][b] = multiply_keys(queries + i * DEPTH, block);
    }

    float rescales[ROWS];
    LOOP(i, ROWS) {
      const int row = min(share.first_row + i, rows - 1);
      const int2 visible = visible_keys(ARGUMENTS, share.batch, row);
      float8 tops = largest[i];
      LOOP(b, blocks) {
        const float8 x = score(share.batch, row, first + b * 8, weights[i][b], count - b * 8, 0);
        const int8 key = first + b * 8 + (int8)(0, 1, 2, 3, 4, 5, 6, 7);
        const int8 is_seen = (key >= visible.x) & (key < min(visible.y, share.end_key));
        weights[i][b] = select((float8)(-INFINITY), x, is_seen);
        tops = fmax(tops, weights[i][b]);
      }
      const float4 four = fmax(tops.lo, tops.hi);
      const float top = fmax(fmax(four.x, four.y), fmax(four.z, four.w));
      rescales[i] = top == largest[i] ? 1 : exp(largest[i] - top);
      largest[i] = top;
      totals[i] *= rescales[i];
      LOOP(b, blocks) totals[i] += weights[i][b] = exp(weights[i][b] - SHIFT_FOR(top));
    }

    LOOP(c, VALUE_DEPTH / 8) {
      float8 own[ROWS];
      EACH(i, ROWS) own[i] = sums[i][c] * rescales[i];
      LOOP(j, count) {
        const float8 y = LOAD8(value_head + (first + j) * v_pitch + c * 8);
        EACH(i, ROWS) own[i] += ((const float*)weights[i])[j] * y;
      }
      EACH(i, ROWS) sums[i][c] = own[i];
    }
  }

  LOOP(i, ROWS) {
    const float4 four = totals[i].lo + totals[i].hi;
    const float total = (four.x + four.y) + (four.z + four.w);
    LOOP(c, VALUE_DEPTH) {
      hand_over(ARGUMENTS, &share, i, c, largest[i], total, ((const float*)sums[i])[c]);
    }
  }
  finish_span(ARGUMENTS, &share, &finished);
}
