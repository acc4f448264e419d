// For products in registers: a work-item's N0 columns of `b`, read K0 channels at a time.
// ALONG_COLUMNS and ALONG_QUADS, blocks of N0 columns are b_pitch apart and channels B_STEP apart.
// ALONG_CHANNELS, single columns are b_pitch apart.
//
// An image shows the same packed blocks, wrapped into rows of 2^b_row_bits pixels. A pixel is four
// columns of one channel, or of one quad. With STEPS_STAY_IN_ROW no step wraps.
//
// Defines:   B_STORED, B_STORED_V, B_RUN (a vector of RUN_WIDTH), B_ALONG, B_ALIGNED, B_RAGGED,
//            B_IN_IMAGE, B_IN_PAIRS (two channels of four halves make one load);
//            unless ALONG_CHANNELS B_STEP; with B_IN_IMAGE READ_PIXEL, STEPS_STAY_IN_ROW
// Arguments: b_pitch; with B_IN_IMAGE b_image and b_row_bits, else b
// Hooks:     b_batch
// Also:      those of include/gemm/left.cl

#include "include/gemm/left.cl"

// Where the work-item's columns start. A tap's channels follow those of the tap before.
#if B_IN_IMAGE
typedef uint Right;
#define RIGHT_PARAMETERS PARAMETERS, __read_only image2d_t b_image
#define RIGHT_ARGUMENTS ARGUMENTS, b_image
#else
typedef __global const B_STORED* Right;
#define RIGHT_PARAMETERS PARAMETERS
#define RIGHT_ARGUMENTS ARGUMENTS
#endif

INLINE Right open_right(PARAMETERS, int batch, int column_block) {
  const int offset = b_batch(batch) + column_block * (B_ALONG == ALONG_CHANNELS ? N0 : 1) * b_pitch;
#if B_IN_IMAGE
  return offset;
#else
  return b + offset;
#endif
}

INLINE Right advanced_right(PARAMETERS, Right right, int by_channels) {
#if B_ALONG == ALONG_CHANNELS
  return right + by_channels;
#else
  return right + (B_ALONG == ALONG_QUADS ? (by_channels + 3) & -4 : by_channels) * B_STEP;
#endif
}

// Counted from the block's first. Columns past it repeat it.
INLINE int last_column_of(PARAMETERS, int column_block) {
  return B_RAGGED ? columns - 1 - column_block * N0 : N0 - 1;
}

#if B_ALIGNED
#define B_VECTOR(width, pointer) DECODED(width, *(__global const B_STORED_V*)(pointer))
#else
#define B_VECTOR(width, pointer) DECODED(width, VLOAD(width, pointer))
#endif

#if B_IN_IMAGE
#if MULTIPLIES_HALVES
#define READ_FLOATS read_imageh
#else
#define READ_FLOATS read_imagef
#endif

// Pixel p of the step that starts at channel k.
INLINE int2 locate_pixel(PARAMETERS, Right right, int k, int p) {
  const uint first = (right + k * N0) / (B_ALONG == ALONG_QUADS ? 16 : 4);
  const uint wrapped = STEPS_STAY_IN_ROW ? first : first + p;
  const uint x = wrapped & ((1u << b_row_bits) - 1);
  return (int2)(STEPS_STAY_IN_ROW ? x + p : x, wrapped >> b_row_bits);
}
#define PIXEL(right, k, p) READ_PIXEL(b_image, locate_pixel(ARGUMENTS, right, k, p))
#endif

#if B_ALONG == ALONG_CHANNELS
// Channels k to k + K0 of one column. Those from `count` on are 0 and are not read.
INLINE void load_right_run(PARAMETERS, Right right, int column, int k, int count, B_VALUE run[K0]) {
  const Right from = right + column * b_pitch + k;
  if (count < K0) {
    EACH(c, K0) run[c] = c < count ? DECODED(1, from[c]) : 0;
    return;
  }
  EACH(v, RUN_VECTORS) {
    const B_RUN_V vector = B_VECTOR(RUN_WIDTH, from + v * RUN_WIDTH);
    SPREAD(RUN_WIDTH, run, v * RUN_WIDTH, vector);
  }
}
#endif

#if B_ALONG != ALONG_QUADS
// Channels k to k + K0 of every column. Those from `count` on are 0 and are not read.
INLINE void load_right(RIGHT_PARAMETERS, Right right, int last_column, int k, int count,
                       RightTile tile) {
#if B_ALONG == ALONG_CHANNELS
  B_VALUE turned[K0][N0];
  EACH(j, N0) {
    B_VALUE run[K0];
    load_right_run(ARGUMENTS, right, min((int)j, last_column), k, count, run);
    EACH(c, K0) turned[c][j] = run[c];
  }
  EACH(c, K0) EACH(v, VECTORS) tile[c][v] = (B_VALUE_V)(GATHER(WIDTH, turned[c], v * WIDTH));
#else
  EACH(c, K0) {
    if (c >= count) {
      EACH(v, VECTORS) tile[c][v] = 0;
      continue;
    }
    B_VALUE row[N0];
#if B_IN_IMAGE
    EACH(p, N0 / 4) {
      const JOIN(B_VALUE, 4) pixel =
          JOIN(convert_, JOIN(B_VALUE, 4))(PIXEL(right, k, c * (N0 / 4) + p));
      SPREAD(4, row, 4 * p, pixel);
    }
#else
    const Right from = right + k * B_STEP + (int)c * B_STEP;
#if B_IN_PAIRS
    const JOIN(B_VALUE, 8) pair = DECODED(8, *(__global const ushort8*)(from - c % 2 * N0));
    EACH(v, VECTORS) tile[c][v] = c % 2 ? pair.hi : pair.lo;
    continue;
#endif
    if (last_column >= N0 - 1) {
      EACH(v, VECTORS) tile[c][v] = B_VECTOR(WIDTH, from + v * WIDTH);
      continue;
    }
    EACH(j, N0) row[j] = DECODED(1, from[min((int)j, last_column)]);
#endif
    EACH(v, VECTORS) tile[c][v] = (B_VALUE_V)(GATHER(WIDTH, row, v * WIDTH));
  }
#endif
}
#endif
