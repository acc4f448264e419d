// combine_window gives the windows of PIXELS neighbouring output pixels, for WIDTH channels.
//
// Also:      those of include/window_taps.cl

#include "include/window_taps.cl"

// Four pixels need a whole row of taps at once, and have no registers for more.
#if PIXELS == 4
#define ROW_LOOP NO_UNROLL
#define COLUMN_LOOP UNROLL
#else
#define ROW_LOOP TAP_LOOP
#define COLUMN_LOOP TAP_LOOP
#endif

INLINE void combine_window(PARAMETERS, int image, int od, int oh, int ow, int channel,
                           SUM_V* sums) {
  const int count = channels - channel;
  TERM_V terms[PIXELS];
  UNROLL for (int p = 0; p < PIXELS; ++p) {
    sums[p] = 0;
    terms[p] = (TERM_V)(IDENTITY);
  }
  TAP_LOOP for (int kd = 0; kd < SIZE_D; ++kd) {
    const int d = HAS_DEPTH ? source(od, kd, STRIDE_D, DILATION_D, pad_d, in_d) : 0;
    ROW_LOOP for (int kh = 0; kh < SIZE_H; ++kh) {
      const int h = source(oh, kh, STRIDE_H, DILATION_H, pad_h, in_h);
      COLUMN_LOOP for (int kw = 0; kw < SIZE_W; ++kw) {
        const int tap = (kd * SIZE_H + kh) * SIZE_W + kw;
#if WEIGHTED
        const TERM_V weight = load_weight(tap, channel, count, 0);
#endif
        UNROLL for (int p = 0; p < PIXELS; ++p) {
          const int w = source(ow + p, kw, STRIDE_W, DILATION_W, pad_w, in_w);
          const bool inside = (d | h | w) >= 0;
#if TRANSPOSED
          if (!inside) continue;
#endif
          // Loading always, from a safe place, lets a window's loads be in flight together.
          const TERM_V loaded =
              load(image, max(d, 0), max(h, 0), max(w, 0), tap, channel, count, 0);
          const TERM_V x = inside ? loaded : (TERM_V)(IDENTITY);
#if WEIGHTED
          terms[p] += x * weight;
#else
          terms[p] = COMBINE(terms[p], x);
#endif
        }
      }
#if SETTLES_ROWS
      UNROLL for (int p = 0; p < PIXELS; ++p) settle(&sums[p], &terms[p]);
#endif
    }
  }
  UNROLL for (int p = 0; p < PIXELS; ++p) {
    if (!SETTLES_ROWS) settle(&sums[p], &terms[p]);
#if AVERAGES
    sums[p] /= (SUM)(COUNTED(od, D, d) * COUNTED(oh, H, h) * COUNTED(ow + p, W, w));
#endif
  }
}
