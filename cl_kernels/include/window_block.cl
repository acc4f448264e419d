// combine_window gives the windows of PIXELS neighbouring output pixels, for WIDTH channels.
//
// Defines:   UNROLLS_ROWS
// Arguments: size_h
// Also:      those of include/window_taps.cl

#include "include/window_taps.cl"

// A row of taps at a time needs fewer registers. Mesa unrolls any short loop whose length it knows.
#if UNROLLS_ROWS
#define ROW_LOOP TAP_LOOP for (int kh = 0; kh < SIZE_H; ++kh)
#else
#define ROW_LOOP NO_UNROLL for (int kh = 0; kh < size_h; ++kh)
#endif
#if SIZE_W <= 16
#define COLUMN_LOOP UNROLL
#else
#define COLUMN_LOOP TAP_LOOP
#endif

// step(0), step(1), ... Mesa may leave a loop with a long body as it is, which puts the arrays that
// it indexes in private memory.
#define REPEAT(count, step) JOIN(REPEAT_, count)(step)
#define REPEAT_1(step) step(0);
#define REPEAT_2(step) REPEAT_1(step) step(1);
#define REPEAT_3(step) REPEAT_2(step) step(2);
#define REPEAT_4(step) REPEAT_3(step) step(3);

// `terms` with one more tap of the output pixel `ow`.
INLINE TERM_V add_tap(PARAMETERS, TERM_V terms, TERM_V weight, int image, int d, int h, int ow,
                      int kw, int tap, int channel) {
  const int w = source(ow, kw, STRIDE_W, DILATION_W, pad_w, in_w);
  const bool inside = (d | h | w) >= 0;
#if TRANSPOSED
  if (!inside) return terms;
#endif
  // Loading always, from a safe place, lets a window's loads be in flight together.
  const TERM_V loaded =
      load(image, max(d, 0), max(h, 0), max(w, 0), tap, channel, channels - channel, 0);
  const TERM_V x = inside ? loaded : (TERM_V)(IDENTITY);
#if WEIGHTED
  return terms + x * weight;
#else
  return COMBINE(terms, x);
#endif
}

#define CLEAR(p) sums[p] = 0, terms[p] = (TERM_V)(IDENTITY)
#define ADD_TAP(p) \
  terms[p] = add_tap(ARGUMENTS, terms[p], weight, image, d, h, ow + p, kw, tap, channel)
#define SETTLE(p) settle(&sums[p], &terms[p])
#define AVERAGE(p) sums[p] /= (SUM)(COUNTED(od, D, d) * COUNTED(oh, H, h) * COUNTED(ow + p, W, w))

INLINE void combine_window(PARAMETERS, int image, int od, int oh, int ow, int channel,
                           SUM_V* sums) {
  TERM_V terms[PIXELS];
  REPEAT(PIXELS, CLEAR);
  TAP_LOOP for (int kd = 0; kd < SIZE_D; ++kd) {
    const int d = HAS_DEPTH ? source(od, kd, STRIDE_D, DILATION_D, pad_d, in_d) : 0;
    ROW_LOOP {
      const int h = source(oh, kh, STRIDE_H, DILATION_H, pad_h, in_h);
      COLUMN_LOOP for (int kw = 0; kw < SIZE_W; ++kw) {
        const int tap = (kd * SIZE_H + kh) * SIZE_W + kw;
#if WEIGHTED
        const TERM_V weight = load_weight(tap, channel, channels - channel, 0);
#else
        const TERM_V weight = 0;
#endif
        REPEAT(PIXELS, ADD_TAP);
      }
#if SETTLES_ROWS
      REPEAT(PIXELS, SETTLE);
#endif
    }
  }
#if !SETTLES_ROWS
  REPEAT(PIXELS, SETTLE);
#endif
#if AVERAGES
  REPEAT(PIXELS, AVERAGE);
#endif
}
