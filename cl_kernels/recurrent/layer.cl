// A whole RNN, GRU or LSTM layer: one work-group takes one sequence in one direction through all
// its steps. Its state is h, c, then each gate's recurrent product, all `pitch` long.
//
// Defines:   WIDTH
// Arguments: weights, state, sequences/, pitch

#include "include/recurrent_cell.cl"

#if GROUP_SIZE > 1
#define SYNCHRONIZE barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define SYNCHRONIZE
#endif
#define FOR_EACH_UNIT for (int unit = get_local_id(0); unit < units; unit += GROUP_SIZE)

// `weights` is [units][GATES][pitch], so neighbouring work-items read neighbouring columns.
INLINE void multiply(__global T* products, __global const T* x, __global const T* weights,
                     int first_gate, int end_gate, int units, int pitch) {
  for (int column = first_gate * pitch + get_local_id(0) * WIDTH; column < end_gate * pitch;
       column += GROUP_SIZE * WIDTH) {
    T_V sum = 0;
    UNROLL_BY(8) for (int k = 0; k < units; ++k) {
      sum += x[k] * VLOAD(WIDTH, weights + k * GATES * pitch + column);
    }
    VSTORE(WIDTH, sum, products + column);
  }
  SYNCHRONIZE;
}

KERNEL {
  BIND_ARGUMENTS;
  int direction = get_group_id(0);
  TAKE_DIGIT(sequence, direction, sequences);
  __global T* h = state + get_group_id(0) * (2 + GATES) * pitch;
  __global T* c = h + pitch;
  __global T* products = c + pitch;
  __global const T* own_weights = weights + direction * units * GATES * pitch;
  const int length = clamp(load_length(sequence, 1, 0), 0, steps);

  FOR_EACH_UNIT {
    h[unit] = load_h(direction, sequence, unit, 1, 0);
    c[unit] = CELL == LSTM ? load_c(direction, sequence, unit, 1, 0) : 0;
    for (int step = length; step < steps; ++step) store(step, direction, sequence, unit, 0, 1);
  }
  SYNCHRONIZE;

  for (int turn = 0; turn < length; ++turn) {
    const int step = step_of(direction, turn, length);
#if RESETS_FIRST
    multiply(products, h, own_weights, 0, 2, units, pitch);
    FOR_EACH_UNIT {
      const T input = load_gate(step, direction, sequence, units + unit, 1, 0);
      c[unit] = ACTIVATE(f, input + products[pitch + unit]) * h[unit];
    }
    SYNCHRONIZE;
    multiply(products, c, own_weights, 2, 3, units, pitch);
#else
    multiply(products, h, own_weights, 0, GATES, units, pitch);
#endif
    FOR_EACH_UNIT {
      T inputs[GATES], extras[3], sums[GATES];
      load_terms(ARGUMENTS, step, direction, sequence, unit, inputs, extras);
      EACH_GATE sums[gate] = products[gate * pitch + unit];
      T cell = c[unit];
      h[unit] = advance(ARGUMENTS, direction, inputs, extras, sums, h[unit], &cell);
      c[unit] = cell;
      store(step, direction, sequence, unit, h[unit], 1);
    }
    SYNCHRONIZE;
  }

  FOR_EACH_UNIT store_last(ARGUMENTS, direction, sequence, unit, h[unit], c[unit]);
}
