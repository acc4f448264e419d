// Where the taps of a sliding window fall.
//
// Taps are combined as TERM, which is SUM or half. With SETTLES_ROWS, that holds only a row of
// them.
//
// Defines:   SUM, TERM, SETTLES_ROWS, WIDTH, PIXELS, COMBINE, IDENTITY, WEIGHTED, AVERAGES,
//            COUNTS_PADS, TRANSPOSED, HAS_DEPTH;
//            SIZE_X, STRIDE_X, DILATION_X for each axis X of D, H and W
// Arguments: channels, in_x, out_x/, pad_x, padded_end_x
// Hooks:     load(image, d, h, w, tap, channel); with WEIGHTED load_weight(tap, channel)

#include "include/combine.cl"

#define TAPS (SIZE_D * SIZE_H * SIZE_W)
#if TAPS <= 49
#define TAP_LOOP UNROLL
#else
#define TAP_LOOP NO_UNROLL
#endif

// Moves what `terms` holds into `sum`.
INLINE void settle(SUM_V* sum, TERM_V* terms) {
  const SUM_V widened = JOIN(convert_, SUM_V)(*terms);
  *sum = SETTLES_ROWS ? *sum + widened : widened;
  *terms = 0;
}

// The input coordinate that `tap` of output coordinate `at` reads, or -1.
INLINE int source(int at, int tap, int stride, int dilation, int pad, int extent) {
#if TRANSPOSED
  const int spread = at + pad - tap * dilation;
  return spread >= 0 && spread % stride == 0 && spread / stride < extent ? spread / stride : -1;
#else
  const int coordinate = at * stride - pad + tap * dilation;
  return (uint)coordinate < (uint)extent ? coordinate : -1;
#endif
}

// How many of a window's taps lie in [low, high).
INLINE int taps_within(int first, int size, int dilation, int low, int high) {
  int count = 0;
  for (int tap = 0; tap < size; ++tap) {
    count += first + tap * dilation >= low && first + tap * dilation < high;
  }
  return count;
}
#define COUNTED(at, A, a)                                                                    \
  taps_within((at)*STRIDE_##A - pad_##a, SIZE_##A, DILATION_##A, COUNTS_PADS ? -pad_##a : 0, \
              COUNTS_PADS ? padded_end_##a : in_##a)
