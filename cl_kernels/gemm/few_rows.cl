// A product of M0 rows with constant weights, whose time goes into reading those once. A work-item
// takes 4 columns, 8 channels at a step, and keeps DEPTH steps' loads in flight, also while the
// group stages the rows in local memory, STAGED_STEPS at a time.
//
//               a panel of 16 columns        A work-group covers PANELS of them. With GATED, half
//            +------+------+------+------+   of its work-items take the same columns of a second
//   step 0   |item 0|item 1|item 2|item 3|   matrix, the gate of a gated linear unit.
//   step 1   |item 4|item 5|  ...        |
//   ...      +------+------+------+------+   With NORMALIZES, the rows are those before an RMS
//   SLICES   |item 0|item 1|  ...        |   norm. They are staged with its gain only, and the
//            +------+------+------+------+   sums are divided by their root mean square.
//
// Defines:   HAS_TAIL, MULTIPLIES_HALVES, FACTOR (a vector of 8)
// Hooks:     load_words(word); with GATED load_gate_words(word)
// Also:      those of include/gemm/few_rows.cl and include/subgroup.cl

#include "include/gemm/few_rows.cl"
#include "include/subgroup.cl"

#define SLICE (ITEM / 4 % SLICES)
// The slices that add their sums within a subgroup, before local memory.
#if SUBGROUPS == 2 && !SUBGROUP_SIZE_IS_CONSTANT
#define FOLDED clamp(SUBGROUP_SIZE / 4, 1, SLICES)
#define FEWEST_FOLDED 1
#elif SUBGROUPS == 2
#define FOLDED (4 * SLICES >= SUBGROUP_SIZE ? SUBGROUP_SIZE / 4 : 1)
#define FEWEST_FOLDED FOLDED
#else
#define FOLDED 1
#define FEWEST_FOLDED 1
#endif
// Their work-items.
#define SPAN(folded) ((folded) > 1 ? 4 * (folded) : 1)

#define STEP_OF(d) \
  (HAS_TAIL ? min(first + (d)*SLICES + SLICE, steps - 1) : first + (d)*SLICES + SLICE)
#define LOAD_BATCH(hook) \
  EACH(d, DEPTH)         \
  EACH(i, STEP_LOADS) batch[d].words[i] = hook(WORD_AT(STEP_OF((int)d), (int)i), 4, 0)

INLINE void load_batch(PARAMETERS, Step* batch, int column, int first) {
#if GATED
  if (IS_GATE) LOAD_BATCH(load_gate_words);
#endif
  if (!IS_GATE) LOAD_BATCH(load_words);
  EACH(d, DEPTH) load_scales(ARGUMENTS, &batch[d], column, STEP_OF((int)d));
}

#if MULTIPLIES_HALVES
// Levels are made at most 1, so that a step's sum is hardly larger than its largest factor.
#define SHRINK (IS_QUANTIZED ? BITS - 1 : 0)

INLINE float add_products(float sum, const Step* step, int j, half8 x) {
#if IS_QUANTIZED
#define PAIR(p)                                                                             \
  (as_half2(CARRIED_PAIR(OWN_WORD((p)*2 / WORD_LEVELS), (p) % (WORD_LEVELS / 2), SHRINK)) - \
   (half)(((1024 >> PAIR_PLACE(p)) + MIDDLE_LEVEL) * (1.0f / (1 << SHRINK))))
  const half8 y = (half8)(PAIR(0), PAIR(1), PAIR(2), PAIR(3));
#else
  const half8 y = as_half8(step->words[j]);
#endif
  const half2 pair = x.s01 * y.s01 + x.s23 * y.s23 + x.s45 * y.s45 + x.s67 * y.s67;
  return sum + (float)(pair.x + pair.y);
}
#else
#define SHRINK 0

INLINE float add_products(float sum, const Step* step, int j, float8 x) {
#if IS_QUANTIZED
#define LEVEL(c) centered_level(OWN_WORD((c) / WORD_LEVELS), (c) % WORD_LEVELS)
  const float8 y =
      (float8)(LEVEL(0), LEVEL(1), LEVEL(2), LEVEL(3), LEVEL(4), LEVEL(5), LEVEL(6), LEVEL(7));
#elif BITS == 16
  const float8 y = from_half8(as_ushort8(step->words[j]));
#else
  const float8 y = as_float8((uint8)(step->words[j], step->words[4 + j]));
#endif
  sum = sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;
  return sum + x.s4 * y.s4 + x.s5 * y.s5 + x.s6 * y.s6 + x.s7 * y.s7;
}
#endif

// `sums` are 2^-SHRINK of the true ones.
INLINE float4 multiply_step(const Step* step, FACTOR_V x, float4 sums) {
  // Adding to -0 costs nothing.
  float4 own = IS_QUANTIZED ? (float4)(-0.0f) : sums;
  own = (float4)(add_products(own.x, step, 0, x), add_products(own.y, step, 1, x),
                 add_products(own.z, step, 2, x), add_products(own.w, step, 3, x));
#if HAS_ZEROS
  const float4 four = convert_float4(x.lo) + convert_float4(x.hi);
  const float all = ((four.x + four.y) + (four.z + four.w)) * (1.0f / (1 << SHRINK));
  own += all * (MIDDLE_LEVEL - WIDEN_ZEROS(4, step->zeros));
#endif
  return IS_QUANTIZED ? sums + own * WIDEN_SCALES(4, step->scales) : own;
}

// Adds over the neighbouring work-items whose numbers differ in bits `from` and above, if it can.
INLINE float fold(float x, int from) {
#if SUBGROUPS == 2
  UNROLL for (int mask = from; mask < 4 * SLICES; mask *= 2) {
    if (mask < SPAN(FOLDED)) x += shuffle_xor(x, mask);
  }
#endif
  return x;
}

KERNEL {
  BIND_ARGUMENTS;
  // In two planes, so that neighbouring slices read neighbouring banks.
  __local JOIN(FACTOR, 4) staged[M0][2][STAGED_STEPS];
  __local float4 partial[M0][GROUP_SIZE / FEWEST_FOLDED];
  FIND_OWN_RESULTS(ITEM % 4);
  Step batch[DEPTH];
  load_batch(ARGUMENTS, batch, column, 0);

  float4 sums[M0];
  float squares[M0];
  EACH(i, M0) sums[i] = 0, squares[i] = 0;
  NO_UNROLL for (int start = 0; start < steps; start += STAGED_STEPS) {
    const int count = min(STAGED_STEPS, steps - start);
    if (start > 0) barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL for (int step = ITEM; step < count; step += GROUP_SIZE) {
      EACH(i, M0) {
        const int row = min(first_row + (int)i, rows - 1);
        float8 x = load_a(row, (start + step) * 8, 8, 0);
#if NORMALIZES
        const float4 four = x.lo * x.lo + x.hi * x.hi;
        squares[i] += (four.x + four.y) + (four.z + four.w);
        x = apply_gain(row, (start + step) * 8, x, 8, 0);
#endif
        const FACTOR_V factors = JOIN(convert_, FACTOR_V)(x);
        staged[i][0][step] = factors.lo;
        staged[i][1][step] = factors.hi;
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL for (int first = 0; first < count; first += SLICES * DEPTH) {
      EACH(d, DEPTH) {
        const int step = first + (int)d * SLICES + SLICE;
        if (HAS_TAIL && step >= count) continue;
        EACH(i, M0) {
          const FACTOR_V x = (FACTOR_V)(staged[i][0][step], staged[i][1][step]);
          sums[i] = multiply_step(&batch[d], x, sums[i]);
        }
      }
      const int next = start + first + SLICES * DEPTH;
      if (next < steps) load_batch(ARGUMENTS, batch, column, next);
    }
  }

#if NORMALIZES
  __local float square_parts[M0][GROUP_SIZE / SPAN(FEWEST_FOLDED)];
  EACH(i, M0) {
    const float part = fold(squares[i], 1);
    if (ITEM % SPAN(FOLDED) == 0) square_parts[i][ITEM / SPAN(FOLDED)] = part;
  }
#endif
  EACH(i, M0) {
    const float4 part =
        (float4)(fold(sums[i].x, 4), fold(sums[i].y, 4), fold(sums[i].z, 4), fold(sums[i].w, 4));
    if (SLICE % FOLDED == 0) partial[i][ITEM / (4 * FOLDED) * 4 + ITEM % 4] = part;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int result = ITEM; result < M0 * PANELS * PANEL; result += GROUP_SIZE) {
    const int i = result / (PANELS * PANEL);
    const int j = result % (PANELS * PANEL);
    if (first_row + i >= rows || first_column + j >= columns) continue;
    float factor = 1 << SHRINK;
#if NORMALIZES
    factor *= rsqrt(add_up(square_parts[i], GROUP_SIZE / SPAN(FOLDED), 1) / (steps * 8) + epsilon);
#endif
    store_sum(ARGUMENTS, (__local const float*)partial[i], FOLDED, factor, first_row + i,
              first_column, j);
  }
}
