// For products in registers: a work-item's N0 columns of `b`, read K0 channels at a time.
// ALONG_COLUMNS, blocks of N0 columns are b_pitch apart and channels B_STEP apart. ALONG_CHANNELS,
// single columns are b_pitch apart, and an image of `b` has one row for each column and tap.
//
// Defines:   B_STORED, B_STORED_V, B_VALUE, B_RUN, B_ALONG, B_ALIGNED, B_RAGGED, B_IN_IMAGE; with
//            ALONG_COLUMNS B_STEP
// Arguments: b, b_pitch, b_tap; with B_IN_IMAGE b_image
// Hooks:     b_batch
// Also:      those of include/gemm/left.cl

#include "include/gemm/left.cl"

#if B_IN_IMAGE
#define RIGHT_PARAMETERS PARAMETERS, __read_only image2d_t b_image
#define RIGHT_ARGUMENTS ARGUMENTS, b_image
__constant sampler_t kPixels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
#else
#define RIGHT_PARAMETERS PARAMETERS
#define RIGHT_ARGUMENTS ARGUMENTS
#endif

#if B_ALIGNED
#define B_VECTOR(width, pointer) DECODED(width, *(__global const B_STORED_V*)(pointer))
#else
#define B_VECTOR(width, pointer) DECODED(width, VLOAD(width, pointer))
#endif

// One column's channels.
typedef union {
  B_VALUE lanes[K0];
  B_RUN_V vectors[RUN_VECTORS];
#if B_IN_IMAGE
  float4 pixels[K0 / 4];
#endif
} RightRun;

// One channel's columns.
typedef union {
  B_VALUE lanes[N0];
  B_VALUE_V vectors[VECTORS];
} RightRow;

typedef struct {
  __global const B_STORED* first;
  int image_row;
  // Counted from the first. Columns past it repeat it.
  int last_column;
} Right;

INLINE void open_right(PARAMETERS, Right* right, int batch, int column_block) {
  const int offset = b_batch(batch) + column_block * (B_ALONG == ALONG_COLUMNS ? 1 : N0) * b_pitch;
  right->first = b + offset;
  right->image_row = B_IN_IMAGE ? offset / b_tap : 0;
  right->last_column = B_RAGGED ? columns - 1 - column_block * N0 : N0 - 1;
}

INLINE void advance_right_tap(PARAMETERS, Right* right) {
  right->first += b_tap;
  ++right->image_row;
}

#if B_ALONG == ALONG_CHANNELS
// Channels k to k + K0 of column j. Those from `count` on are 0 and are not read.
INLINE void load_right_run(RIGHT_PARAMETERS, const Right* right, int j, int k, int count,
                           RightRun* run) {
  const int column = min(j, right->last_column);
  __global const B_STORED* from = right->first + column * b_pitch + k;
  if (count < K0) {
    EACH(c, K0) run->lanes[c] = c < count ? DECODED(1, from[c]) : 0;
    return;
  }
#if B_IN_IMAGE
  const int y = right->image_row + column * TAPS;
  EACH(p, K0 / 4) run->pixels[p] = read_imagef(b_image, kPixels, (int2)(k / 4 + p, y));
#else
  EACH(v, RUN_VECTORS) run->vectors[v] = B_VECTOR(RUN_WIDTH, from + v * RUN_WIDTH);
#endif
}
#endif

// Channels k to k + K0 of every column. Those from `count` on are 0 and are not read.
INLINE void load_right(RIGHT_PARAMETERS, const Right* right, int k, int count, RightRow* tile) {
#if B_ALONG == ALONG_CHANNELS
  EACH(j, N0) {
    RightRun run;
    load_right_run(RIGHT_ARGUMENTS, right, j, k, count, &run);
    EACH(c, K0) tile[c].lanes[j] = run.lanes[c];
  }
#else
  EACH(c, K0) {
    __global const B_STORED* from = right->first + (k + c) * B_STEP;
    if (c >= count) {
      EACH(v, VECTORS) tile[c].vectors[v] = 0;
    } else if (right->last_column >= N0 - 1) {
      EACH(v, VECTORS) tile[c].vectors[v] = B_VECTOR(WIDTH, from + v * WIDTH);
    } else {
      EACH(j, N0) tile[c].lanes[j] = DECODED(1, from[min(j, right->last_column)]);
    }
  }
#endif
}

// Adds the outer products of the first `count` channels.
INLINE void multiply_tiles(const LeftRun* left, const RightRow* right, int count, Sums* sums) {
  EACH(c, K0) {
    if (c >= count) continue;
    EACH(v, VECTORS) {
      const SUM_V weights = TO_SUMS(right[c].vectors[v]);
      EACH(i, M0) sums[i].vectors[v] += (SUM)left[i].lanes[c] * weights;
    }
  }
}
