// A whole RNN, GRU or LSTM layer: one work-group takes one sequence in one direction through all
// its steps. Its state is h, c, then each gate's recurrent product, all `pitch` long.
//
// Defines:   T, WIDTH, CELL, GATES, REVERSED (a bit for each direction), LINEAR_BEFORE_RESET,
//            COUPLE_INPUT_FORGET
// Arguments: weights, state, steps, sequences/, units, pitch
// Hooks:     load_gate and store(step, direction, sequence, unit), load_h and load_c(direction,
//            sequence, unit), load_extra(direction, unit), load_length(sequence); the activations
//            f0, g0, h0, f1, g1, h1

#define RNN 0
#define GRU 1
#define LSTM 2

#if GROUP_SIZE > 1
#define SYNCHRONIZE barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define SYNCHRONIZE
#endif
#define FOR_EACH_UNIT for (int unit = get_local_id(0); unit < units; unit += GROUP_SIZE)
#define ACTIVATE(name, x) (direction == 0 ? name##0(0, x, 1, 0) : name##1(0, x, 1, 0))
#define GATE(g) load_gate(step, direction, sequence, (g)*units + unit, 1, 0)
#define PRODUCT(g) products[(g)*pitch + unit]
#define EXTRA(g) load_extra(direction, (g)*units + unit, 1, 0)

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
  const bool reversed = REVERSED >> direction & 1;

  FOR_EACH_UNIT {
    h[unit] = load_h(direction, sequence, unit, 1, 0);
    c[unit] = CELL == LSTM ? load_c(direction, sequence, unit, 1, 0) : 0;
    for (int step = length; step < steps; ++step) store(step, direction, sequence, unit, 0, 1);
  }
  SYNCHRONIZE;

  for (int i = 0; i < length; ++i) {
    const int step = reversed ? length - 1 - i : i;
#if CELL == GRU && !LINEAR_BEFORE_RESET
    multiply(products, h, own_weights, 0, 2, units, pitch);
    FOR_EACH_UNIT c[unit] = ACTIVATE(f, GATE(1) + PRODUCT(1)) * h[unit];
    SYNCHRONIZE;
    multiply(products, c, own_weights, 2, 3, units, pitch);
#else
    multiply(products, h, own_weights, 0, GATES, units, pitch);
#endif
    FOR_EACH_UNIT {
#if CELL == RNN
      const T next = ACTIVATE(f, GATE(0) + PRODUCT(0));
#elif CELL == GRU
      const T update = ACTIVATE(f, GATE(0) + PRODUCT(0));
      const T reset = LINEAR_BEFORE_RESET ? ACTIVATE(f, GATE(1) + PRODUCT(1)) : 1;
      const T candidate = ACTIVATE(g, GATE(2) + reset * (PRODUCT(2) + EXTRA(0)));
      const T next = (1 - update) * candidate + update * h[unit];
#else
      const T input = ACTIVATE(f, GATE(0) + PRODUCT(0) + EXTRA(0) * c[unit]);
      const T forget =
          COUPLE_INPUT_FORGET ? 1 - input : ACTIVATE(f, GATE(2) + PRODUCT(2) + EXTRA(2) * c[unit]);
      const T cell = forget * c[unit] + input * ACTIVATE(g, GATE(3) + PRODUCT(3));
      const T next = ACTIVATE(f, GATE(1) + PRODUCT(1) + EXTRA(1) * cell) * ACTIVATE(h, cell);
      c[unit] = cell;
#endif
      h[unit] = next;
      store(step, direction, sequence, unit, next, 1);
    }
    SYNCHRONIZE;
  }

  FOR_EACH_UNIT {
    store(steps, direction, sequence, unit, h[unit], 1);
    store(steps + 1, direction, sequence, unit, CELL == LSTM ? c[unit] : 0, 1);
  }
}
