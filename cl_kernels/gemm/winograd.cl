// The transforms of Winograd's F(4x4, 3x3) convolution. A work-item turns one IN x IN tile of WIDTH
// channels into an OUT x OUT tile, by columns and then by rows.
//
//   weights 3 x 3 --STAGE_WEIGHTS--> 6 x 6 --+
//                                            +--> 36 products --> 6 x 6 --STAGE_OUTPUT--> 4 x 4
//   input   6 x 6 --STAGE_INPUT----> 6 x 6 --+    over channels
//   Input tiles start 4 apart, and so overlap by 2.
//
// Defines:   T, WIDTH, STAGE
// Arguments: items, channels, height, width, pad_h, pad_w, channel_vectors/, tile_rows/,
//            tile_columns/
// Hooks:     load and store, of (plane, h, w, channel) in an image and of (point, tile, channel)
//            when transformed

#define STAGE_WEIGHTS 0
#define STAGE_INPUT 1
#define STAGE_OUTPUT 2

// The interpolation points are 0, +-P, +-Q and infinity. These round less than 1 and 2 do.
#define P 0.625f
#define Q 1.5f
#define P2 (P * P)
#define Q2 (Q * Q)

INLINE void butterfly(T_V* pair, T_V even, T_V odd) {
  pair[0] = even + odd;
  pair[1] = even - odd;
}

#if STAGE == STAGE_WEIGHTS
#define IN 3
#define OUT 6
INLINE void transform(const T_V* x, T_V* y) {
  const float p_scale = 1 / (2 * P2 * (P2 - Q2));
  const float q_scale = 1 / (2 * Q2 * (Q2 - P2));
  y[0] = x[0] * (1 / (P2 * Q2));
  butterfly(y + 1, (x[0] + P2 * x[2]) * p_scale, x[1] * (P * p_scale));
  butterfly(y + 3, (x[0] + Q2 * x[2]) * q_scale, x[1] * (Q * q_scale));
  y[5] = x[2];
}
#elif STAGE == STAGE_INPUT
#define IN 6
#define OUT 6
INLINE void transform(const T_V* x, T_V* y) {
  y[0] = P2 * Q2 * x[0] + (x[4] - (P2 + Q2) * x[2]);
  butterfly(y + 1, x[4] - Q2 * x[2], P * (x[3] - Q2 * x[1]));
  butterfly(y + 3, x[4] - P2 * x[2], Q * (x[3] - P2 * x[1]));
  y[5] = P2 * Q2 * x[1] + (x[5] - (P2 + Q2) * x[3]);
}
#else
#define IN 6
#define OUT 4
INLINE void transform(const T_V* x, T_V* y) {
  T_V p[2];
  T_V q[2];
  butterfly(p, x[1], x[2]);
  butterfly(q, x[3], x[4]);
  y[0] = x[0] + p[0] + q[0];
  y[1] = P * p[1] + Q * q[1];
  y[2] = P2 * p[0] + Q2 * q[0];
  y[3] = P2 * P * p[1] + (Q2 * Q * q[1] + x[5]);
}
#endif

KERNEL {
  BIND_ARGUMENTS;
  int plane = get_global_id(0);
  if (plane >= items) return;
  TAKE_DIGIT(vector, plane, channel_vectors);
  const int tile = plane;
  TAKE_DIGIT(tile_column, plane, tile_columns);
  TAKE_DIGIT(tile_row, plane, tile_rows);
  const int channel = vector * WIDTH;
  const int count = channels - channel;
  const int top = tile_row * 4 - pad_h;
  const int left = tile_column * 4 - pad_w;

  T_V halfway[IN][OUT];
  UNROLL for (int j = 0; j < IN; ++j) {
    T_V column[IN];
    UNROLL for (int i = 0; i < IN; ++i) {
#if STAGE == STAGE_OUTPUT
      column[i] = load(i * 6 + j, tile, channel, count, 0);
#else
      // Loading always, from a safe place, lets a tile's loads be in flight together.
      const int h = clamp(top + i, 0, height - 1);
      const int w = clamp(left + j, 0, width - 1);
      const T_V x = load(plane, h, w, channel, count, 0);
      column[i] = h == top + i && w == left + j ? x : (T_V)0;
#endif
    }
    transform(column, halfway[j]);
  }
  UNROLL for (int i = 0; i < OUT; ++i) {
    T_V row[IN];
    T_V result[OUT];
    UNROLL for (int j = 0; j < IN; ++j) row[j] = halfway[j][i];
    transform(row, result);
    UNROLL for (int j = 0; j < OUT; ++j) {
#if STAGE == STAGE_OUTPUT
      if (top + i < height && left + j < width) {
        store(plane, top + i, left + j, channel, result[j], count);
      }
#else
      store(i * 6 + j, tile, channel, result[j], count);
#endif
    }
  }
}
