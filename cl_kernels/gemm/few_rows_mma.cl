// gemm/few_rows.cl for halves on tensor cores, which leave only the unpacking to do. All of the
// rows are in local memory, already normalised. A warp takes a panel through 8 steps at once.
//
//   lane 16h + 4q + t loads step 4h + t:   as A, of the weights' columns 4q to 4q + 3
//                                          as B, of row q
//
// A product adds over t, so over 4 steps of one block. It pairs every h of A with every h of B;
// the lanes with t / 2 = h get those that belong together, for rows 2 * (t % 2) and the next.
//
// Arguments: words; with GATED gate_words
// Also:      those of include/gemm/few_rows.cl

#include "include/gemm/few_rows.cl"
#include "intrinsics/half_weights.cl"
#include "intrinsics/warp_exchange.cl"

#define QUAD (ITEM / 4 % 4)
#define SLICE ((ITEM / 16 * 4 + ITEM % 4) % SLICES)
#define BATCH (SLICES * DEPTH)
#define OWN_STEPS ((STAGED_STEPS + GROUP_SIZE - 1) / GROUP_SIZE)
#define OWN_ROWS (M0 > 1 ? 2 : 1)

INLINE void load_step(PARAMETERS, Step* into, int column, int step) {
  step = min(step, steps - 1);
  EACH(i, STEP_LOADS) {
    into->words[i] = read_once((__global const uint4*)(OWN(words) + WORD_AT(step, (int)i)));
  }
  load_scales(ARGUMENTS, into, column, step);
}

// The weights of column j in channels 2p and 2p + 1, as halves.
INLINE uint pair_of(const Step* step, int j, int p) {
#if IS_QUANTIZED
  const int place = p % (WORD_LEVELS / 2);
  return subtract_pairs(CARRIED_PAIR(OWN_WORD(p * 2 / WORD_LEVELS), place, 0),
                        PAIR_OFFSET(place, 0));
#else
  const uint4 four = step->words[j];
  return p < 2 ? p < 1 ? four.x : four.y : p < 3 ? four.z : four.w;
#endif
}

KERNEL {
  BIND_ARGUMENTS;
  // The padding keeps rows in different banks.
  __local uint4 staged[M0][STAGED_STEPS + 4];
  __local float4 partial[M0][GROUP_SIZE / 4];
  DECLARE_EXCHANGE;
  FIND_OWN_RESULTS(QUAD);
  // Loaded after the rows, which would otherwise wait behind megabytes of weights.
  Step batch[DEPTH];

#if NORMALIZES
  __local float squares[M0][GROUP_SIZE / 32];
  float8 gained[M0][OWN_STEPS];
  EACH(i, M0) {
    const int row = min(first_row + (int)i, rows - 1);
    float sum = 0;
    EACH(j, OWN_STEPS) {
      const int step = ITEM + (int)j * GROUP_SIZE;
      gained[i][j] = 0;
      if (step >= steps) continue;
      const float8 x = load_a(row, step * 8, 8, 0);
      const float4 four = x.lo * x.lo + x.hi * x.hi;
      sum += (four.x + four.y) + (four.z + four.w);
      gained[i][j] = apply_gain(row, step * 8, x, 8, 0);
    }
    EXCHANGE_LOOP for (int mask = 1; mask < 32; mask *= 2) sum += SHUFFLE_XOR(sum, mask);
    if (ITEM % 32 == 0) squares[i][ITEM / 32] = sum;
  }
  EACH(d, DEPTH) load_step(ARGUMENTS, &batch[d], column, (int)d * SLICES + SLICE);
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(i, M0) {
    const float mean =
        TWO_ULP_QUOTIENT(, add_up(squares[i], GROUP_SIZE / 32, 1), (float)(steps * 8));
    const float factor = rsqrt(mean + epsilon);
    EACH(j, OWN_STEPS) {
      const int step = ITEM + (int)j * GROUP_SIZE;
      const uint4 x = as_uint4(to_half8(gained[i][j] * factor));
      if (step < STAGED_STEPS) staged[i][step] = step < steps ? x : (uint4)0;
    }
  }
#else
  EACH(i, M0) {
    UNROLL_BY(4) for (int j = 0; j < OWN_STEPS; ++j) {
      const int step = ITEM + j * GROUP_SIZE;
      const float8 x = load_a(min(first_row + (int)i, rows - 1), min(step, steps - 1) * 8, 8, 0);
      if (step < STAGED_STEPS) staged[i][step] = step < steps ? as_uint4(to_half8(x)) : (uint4)0;
    }
  }
  EACH(d, DEPTH) load_step(ARGUMENTS, &batch[d], column, (int)d * SLICES + SLICE);
#endif
  barrier(CLK_LOCAL_MEM_FENCE);

  float4 sums[OWN_ROWS];
  EACH(i, OWN_ROWS) sums[i] = 0;
  NO_UNROLL for (int first = 0; first < STAGED_STEPS; first += BATCH) {
    EXCHANGE_LOOP for (int d = 0; d < DEPTH; ++d) {
      const int step = first + d * SLICES + SLICE;
      const uint4 x = staged[min(QUAD, M0 - 1)][step];
      // For two pairs of columns; and with zero points, for a column of ones.
      float own[3][4] = {{0}};
      EXCHANGE_LOOP for (int part = 0; part < (HAS_ZEROS ? 6 : 4); ++part) {
        const int j = part / 2 % 2 * 2;
        const int p = part % 2 * 2;
        const uint4 weights =
            (uint4)(pair_of(&batch[d], j, p), pair_of(&batch[d], j + 1, p),
                    pair_of(&batch[d], j, p + 1), pair_of(&batch[d], j + 1, p + 1));
        MULTIPLY_16X8(own[part / 2], part < 4 ? weights : (uint4)0x3c003c00, p == 0 ? x.lo : x.hi);
      }
      EACH(i, OWN_ROWS) {
        float4 four = (float4)(own[0][i], own[0][2 + i], own[1][i], own[1][2 + i]);
#if HAS_ZEROS
        four += own[2][i] * (MIDDLE_LEVEL - WIDEN_ZEROS(4, batch[d].zeros));
#endif
        sums[i] += IS_QUANTIZED ? four * WIDEN_SCALES(4, batch[d].scales) : four;
      }
      if (first + BATCH < STAGED_STEPS) load_step(ARGUMENTS, &batch[d], column, step + BATCH);
    }
  }

  EACH(i, OWN_ROWS) {
    const int row = ITEM % 2 * 2 + (int)i;
    if (ITEM / 2 % 2 == ITEM / 16 % 2 && row < M0) partial[row][ITEM / 16 * 4 + QUAD] = sums[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int result = ITEM; result < M0 * PANELS * PANEL; result += GROUP_SIZE) {
    const int i = result / (PANELS * PANEL);
    const int j = result % (PANELS * PANEL);
    if (first_row + i >= rows || first_column + j >= columns) continue;
    store_sum(ARGUMENTS, (__local const float*)partial[i], 4, 1, first_row + i, first_column, j);
  }
}
