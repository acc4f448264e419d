// One unit of an RNN, GRU or LSTM at one step, with ONNX's gate order and equations.
//
// Defines:   T, CELL, GATES, REVERSED (a bit for each direction), LINEAR_BEFORE_RESET,
//            COUPLE_INPUT_FORGET
// Arguments: steps, units
// Hooks:     load_gate and store(step, direction, sequence, unit), load_h and load_c(direction,
//            sequence, unit), load_extra(direction, unit), load_length(sequence); the activations
//            f0, g0, h0, f1, g1, h1

#define RNN 0
#define GRU 1
#define LSTM 2
// Such a GRU multiplies twice in a step: h for its gates, then reset * h for its candidate.
#define RESETS_FIRST (CELL == GRU && !LINEAR_BEFORE_RESET)

#define EACH_GATE UNROLL for (int gate = 0; gate < GATES; ++gate)
#define ACTIVATE(name, x) (direction == 0 ? name##0(0, x, 1, 0) : name##1(0, x, 1, 0))

INLINE int step_of(int direction, int turn, int length) {
  return REVERSED >> direction & 1 ? length - 1 - turn : turn;
}

// What does not depend on earlier steps: GATES `inputs`, and 3 `extras`.
INLINE void load_terms(PARAMETERS, int step, int direction, int sequence, int unit, T* inputs,
                       T* extras) {
  EACH_GATE inputs[gate] = load_gate(step, direction, sequence, gate * units + unit, 1, 0);
  UNROLL for (int i = 0; i < 3; ++i) {
    const bool is_used = CELL == LSTM || (CELL == GRU && i == 0);
    extras[i] = is_used ? load_extra(direction, i * units + unit, 1, 0) : 0;
  }
}

// The next h. An LSTM also updates `c`.
INLINE T advance(PARAMETERS, int direction, const T* inputs, const T* extras, const T* products,
                 T h, T* c) {
#define SUM(gate) (inputs[gate] + products[gate])
#if CELL == RNN
  return ACTIVATE(f, SUM(0));
#elif CELL == GRU
  const T update = ACTIVATE(f, SUM(0));
  const T reset = RESETS_FIRST ? 1 : ACTIVATE(f, SUM(1));
  const T candidate = ACTIVATE(g, inputs[2] + reset * (products[2] + extras[0]));
  return (1 - update) * candidate + update * h;
#else
  const T input = ACTIVATE(f, SUM(0) + extras[0] * *c);
  const T forget = COUPLE_INPUT_FORGET ? 1 - input : ACTIVATE(f, SUM(2) + extras[2] * *c);
  *c = forget * *c + input * ACTIVATE(g, SUM(3));
  return ACTIVATE(f, SUM(1) + extras[1] * *c) * ACTIVATE(h, *c);
#endif
}

INLINE void store_last(PARAMETERS, int direction, int sequence, int unit, T h, T c) {
  store(steps, direction, sequence, unit, h, 1);
  store(steps + 1, direction, sequence, unit, CELL == LSTM ? c : 0, 1);
}
