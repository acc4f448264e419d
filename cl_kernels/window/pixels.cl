// Pooling and depthwise convolution for CPUs. A work-item walks PIXELS output pixels and all their
// channels, so that it meets memory in order and tests each window's edges once.
//
// Defines:   NEIGHBOURS (pixels at once, whose sums do not wait for each other); TRANSPOSED is 0,
//            and GROUP_SIZE 1
// Arguments: row_blocks/
// Hooks:     store(image, d, h, w, channel)
// Also:      those of include/window_taps.cl

#include "include/window_taps.cl"

#define FIRST(at, A, a) ((at)*STRIDE_##A - pad_##a)
#define IS_WITHIN(first, A, a) ((first) >= 0 && (first) + (SIZE_##A - 1) * DILATION_##A < in_##a)

#define EACH_PIXEL UNROLL for (int p = 0; p < NEIGHBOURS; ++p) if (p == 0 || is_within)

// NEIGHBOURS pixels whose windows lie within the input, or else one.
INLINE void make_pixels(PARAMETERS, int image, int od, int oh, int ow, bool is_within) {
#if AVERAGES
  const SUM counted = COUNTED(od, D, d) * COUNTED(oh, H, h) * COUNTED(ow, W, w);
#endif
  NO_UNROLL for (int next = 0; next < channels; next += WIDTH) {
    // Doing some channels twice is quicker than a ragged vector.
    const int channel = min(next, max(channels - WIDTH, 0));
    const int count = channels - channel;
    SUM_V sums[NEIGHBOURS];
    TERM_V terms[NEIGHBOURS];
    EACH_PIXEL sums[p] = 0, terms[p] = (TERM_V)(IDENTITY);
    TAP_LOOP for (int tap = 0; tap < TAPS; ++tap) {
      const int d = HAS_DEPTH ? FIRST(od, D, d) + tap / (SIZE_H * SIZE_W) * DILATION_D : 0;
      const int h = FIRST(oh, H, h) + tap / SIZE_W % SIZE_H * DILATION_H;
      const int w = FIRST(ow, W, w) + tap % SIZE_W * DILATION_W;
      if (SETTLES_ROWS && tap % SIZE_W == 0) EACH_PIXEL settle(sums + p, terms + p);
      if (!is_within && ((uint)d >= in_d || (uint)h >= in_h || (uint)w >= in_w)) continue;
      EACH_PIXEL {
        const TERM_V x = load(image, d, h, w + p * STRIDE_W, tap, channel, count, 0);
#if WEIGHTED
        terms[p] += x * load_weight(tap, channel, count, 0);
#else
        terms[p] = COMBINE(terms[p], x);
#endif
      }
    }
    EACH_PIXEL {
      settle(sums + p, terms + p);
#if AVERAGES
      sums[p] /= counted;
#endif
      store(image, od, oh, ow + p, channel, sums[p], count);
    }
  }
}

KERNEL {
  BIND_ARGUMENTS;
  int image = get_global_id(0);
  TAKE_DIGIT(block, image, row_blocks);
  TAKE_DIGIT(oh, image, out_h);
  TAKE_DIGIT(od, image, out_d);
  const bool row_is_within = IS_WITHIN(FIRST(od, D, d), D, d) && IS_WITHIN(FIRST(oh, H, h), H, h);
  const int end = min((block + 1) * PIXELS, out_w);
  NO_UNROLL for (int ow = block * PIXELS; ow < end;) {
    if (row_is_within && ow + NEIGHBOURS <= end && IS_WITHIN(FIRST(ow, W, w), W, w) &&
        IS_WITHIN(FIRST(ow + NEIGHBOURS - 1, W, w), W, w)) {
      make_pixels(ARGUMENTS, image, od, oh, ow, true);
      ow += NEIGHBOURS;
    } else {
      make_pixels(ARGUMENTS, image, od, oh, ow++, false);
    }
  }
}
