// Pooling, depthwise convolution, and the gather that ends a transposed convolution. A work-item
// makes WIDTH channels of PIXELS neighbouring output pixels. With TILED, the grid's axes are
// channels, blocks along a line, and lines, so that a group covers a patch whose windows overlap.
//
// Defines:   TILED
// Arguments: items (or with TILED, lines), channel_vectors/, row_blocks/
// Hooks:     store(image, d, h, w, channel)
// Also:      those of include/window_block.cl

#include "include/window_block.cl"

INLINE void ending(ENDING_PARAMETERS, SUM_V* sums, int image, int od, int oh, int ow, int channel) {
  BIND_ENDING;
#define STORE(p) \
  if (p == 0 || ow + p < out_w) store(image, od, oh, ow + p, channel, sums[p], channels - channel)
  REPEAT(PIXELS, STORE);
}
#define CALL_ENDING(function) function(ENDING_ARGUMENTS, sums, image, od, oh, ow, channel)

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
  const int ow = block * PIXELS;
  SUM_V sums[PIXELS];
  combine_window(ARGUMENTS, image, od, oh, ow, channel, sums);
  CALL_ENDING(ending);
}
