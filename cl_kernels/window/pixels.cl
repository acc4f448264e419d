// Pooling and depthwise convolution for CPUs. A work-item walks PIXELS output pixels and all their
// channels, so that it meets memory in order and tests each window's edges once.
//
// Defines:   TRANSPOSED is 0, and GROUP_SIZE 1
// Arguments: row_blocks/
// Hooks:     store(image, d, h, w, channel)
// Also:      those of include/window_taps.cl

#include "include/window_taps.cl"

#define FIRST(at, A, a) ((at)*STRIDE_##A - pad_##a)
#define IS_WITHIN(first, A, a) ((first) >= 0 && (first) + (SIZE_##A - 1) * DILATION_##A < in_##a)

INLINE void make_pixel(PARAMETERS, int image, int od, int oh, int ow, bool is_within) {
#if AVERAGES
  const SUM counted = COUNTED(od, D, d) * COUNTED(oh, H, h) * COUNTED(ow, W, w);
#endif
  NO_UNROLL for (int channel = 0; channel < channels; channel += WIDTH) {
    const int count = channels - channel;
    SUM_V sum = 0;
    TERM_V terms = (TERM_V)(IDENTITY);
    TAP_LOOP for (int tap = 0; tap < TAPS; ++tap) {
      const int d = HAS_DEPTH ? FIRST(od, D, d) + tap / (SIZE_H * SIZE_W) * DILATION_D : 0;
      const int h = FIRST(oh, H, h) + tap / SIZE_W % SIZE_H * DILATION_H;
      const int w = FIRST(ow, W, w) + tap % SIZE_W * DILATION_W;
      if (SETTLES_ROWS && tap % SIZE_W == 0) settle(&sum, &terms);
      if (!is_within && ((uint)d >= in_d || (uint)h >= in_h || (uint)w >= in_w)) continue;
      const TERM_V x = load(image, d, h, w, tap, channel, count, 0);
#if WEIGHTED
      terms += x * load_weight(tap, channel, count, 0);
#else
      terms = COMBINE(terms, x);
#endif
    }
    settle(&sum, &terms);
#if AVERAGES
    sum /= counted;
#endif
    store(image, od, oh, ow, channel, sum, count);
  }
}

KERNEL {
  BIND_ARGUMENTS;
  int image = get_global_id(0);
  TAKE_DIGIT(block, image, row_blocks);
  TAKE_DIGIT(oh, image, out_h);
  TAKE_DIGIT(od, image, out_d);
  const bool row_is_within = IS_WITHIN(FIRST(od, D, d), D, d) && IS_WITHIN(FIRST(oh, H, h), H, h);
  NO_UNROLL for (int ow = block * PIXELS; ow < min((block + 1) * PIXELS, out_w); ++ow) {
    if (row_is_within && IS_WITHIN(FIRST(ow, W, w), W, w)) {
      make_pixel(ARGUMENTS, image, od, oh, ow, true);
    } else {
      make_pixel(ARGUMENTS, image, od, oh, ow, false);
    }
  }
}
