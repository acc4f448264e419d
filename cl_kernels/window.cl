// Pooling, depthwise convolution, and the gather that ends a transposed convolution. A work-item
// makes WIDTH channels of PIXELS neighbouring output pixels.

#include "combine.cl"

#define TAPS (SIZE_D * SIZE_H * SIZE_W)
#if TAPS <= 49
#define TAP_LOOP UNROLL
#else
#define TAP_LOOP NO_UNROLL
#endif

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

KERNEL {
  BIND_ARGUMENTS;
  int image = get_global_id(0);
  if (image >= items) return;
  TAKE_DIGIT(vector, image, channel_vectors);
  TAKE_DIGIT(block, image, row_blocks);
  TAKE_DIGIT(oh, image, out_h);
#if HAS_DEPTH
  TAKE_DIGIT(od, image, out_d);
#else
  const int od = 0;
#endif
  const int channel = vector * WIDTH;
  const int count = channels - channel;

  SUM_V sums[PIXELS];
  UNROLL for (int p = 0; p < PIXELS; ++p) sums[p] = (SUM_V)(IDENTITY);
  TAP_LOOP for (int kd = 0; kd < SIZE_D; ++kd) {
    const int d = HAS_DEPTH ? source(od, kd, STRIDE_D, DILATION_D, pad_d, in_d) : 0;
    TAP_LOOP for (int kh = 0; kh < SIZE_H; ++kh) {
      const int h = source(oh, kh, STRIDE_H, DILATION_H, pad_h, in_h);
      TAP_LOOP for (int kw = 0; kw < SIZE_W; ++kw) {
        const int tap = (kd * SIZE_H + kh) * SIZE_W + kw;
#if WEIGHTED
        const SUM_V weight = load_weight(tap, channel, count, 0);
#endif
        UNROLL for (int p = 0; p < PIXELS; ++p) {
          const int w = source(block * PIXELS + p, kw, STRIDE_W, DILATION_W, pad_w, in_w);
          const bool inside = (d | h | w) >= 0;
#if TRANSPOSED
          if (!inside) continue;
#endif
          // Loading always, from a safe place, lets a window's loads be in flight together.
          const SUM_V loaded = load(image, max(d, 0), max(h, 0), max(w, 0), tap, channel, count, 0);
          const SUM_V x = inside ? loaded : (SUM_V)(IDENTITY);
#if WEIGHTED
          sums[p] += x * weight;
#else
          sums[p] = COMBINE(sums[p], x);
#endif
        }
      }
    }
  }

  UNROLL for (int p = 0; p < PIXELS; ++p) {
    const int ow = block * PIXELS + p;
    if (PIXELS > 1 && ow >= out_w) break;
#if AVERAGES
    sums[p] /= (SUM)(COUNTED(od, D, d) * COUNTED(oh, H, h) * COUNTED(ow, W, w));
#endif
    store(image, od, oh, ow, channel, sums[p], count);
  }
}
