// Pooling, depthwise convolution, and the gather that ends a transposed convolution. A work-item
// makes WIDTH channels of PIXELS neighbouring output pixels. With TILED, the grid's axes are
// channels, blocks along a line, and lines, so that a group covers a patch whose windows overlap.
//
// Defines:   TILED
// Arguments: items (or with TILED, lines), channel_vectors/, row_blocks/
// Hooks:     store(image, d, h, w, channel)
// Also:      those of include/window_block.cl

#include "include/window_block.cl"

KERNEL {
  BIND_ARGUMENTS;
#if TILED
  const int vector = get_global_id(0);
  const int block = get_global_id(1);
  int image = get_global_id(2);
  if (vector >= channel_vectors || block >= row_blocks || image >= lines) return;
#else
  int image = get_global_id(0);
  if (image >= items) return;
  TAKE_DIGIT(vector, image, channel_vectors);
  TAKE_DIGIT(block, image, row_blocks);
#endif
  TAKE_DIGIT(oh, image, out_h);
#if HAS_DEPTH
  TAKE_DIGIT(od, image, out_d);
#else
  const int od = 0;
#endif
  const int channel = vector * WIDTH;
  SUM_V sums[PIXELS];
  combine_window(ARGUMENTS, image, od, oh, block * PIXELS, channel, sums);
  UNROLL for (int p = 0; p < PIXELS; ++p) {
    const int ow = block * PIXELS + p;
    if (PIXELS == 1 || ow < out_w) store(image, od, oh, ow, channel, sums[p], channels - channel);
  }
}
