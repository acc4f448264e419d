// The transforms of Winograd's F(4x4, 3x3) and F(2x2, 3x3) convolutions. A work-item turns one IN x
// IN tile of WIDTH channels into an OUT x OUT tile, by columns and then by rows.
//
//   weights 3 x 3 --STAGE_WEIGHTS--> 6 x 6 --+
//                                            +--> 36 products --> 6 x 6 --STAGE_OUTPUT--> 4 x 4
//   input   6 x 6 --STAGE_INPUT----> 6 x 6 --+    over channels
//   Input tiles start 4 apart, and so overlap by 2. With a TILE of 2, read 4 for 6 and 2 for 4.
//
// Defines:   T, WIDTH, STAGE, TILE
// Arguments: items, channels, height, width, pad_h, pad_w, channel_vectors/, tile_rows/,
//            tile_columns/
// Hooks:     load and store, of (plane, h, w, channel) in an image and of (point, tile, channel)
//            when transformed

#include "include/private_arrays.cl"

#define STAGE_WEIGHTS 0
#define STAGE_INPUT 1
#define STAGE_OUTPUT 2

#define SIDE (TILE + 2)
#define IN (STAGE == STAGE_WEIGHTS ? 3 : SIDE)
#define OUT (STAGE == STAGE_OUTPUT ? TILE : SIDE)

// For a TILE of 4 the interpolation points are 0, +-P, +-Q and infinity. These round less than 1
// and 2 do.
#define P 0.625f
#define Q 1.5f
#define P2 (P * P)
#define Q2 (Q * Q)

INLINE void butterfly(T_V* pair, T_V even, T_V odd) {
  pair[0] = even + odd;
  pair[1] = even - odd;
}

// For a TILE of 2 they are 0, +-1 and infinity, which round little enough for halves.
#if TILE == 2
INLINE void transform(const T_V* x, T_V* y) {
#if STAGE == STAGE_WEIGHTS
  y[0] = x[0];
  butterfly(y + 1, (x[0] + x[2]) * 0.5f, x[1] * 0.5f);
  y[3] = x[2];
#elif STAGE == STAGE_INPUT
  y[0] = x[0] - x[2];
  butterfly(y + 1, x[2], x[1]);
  y[3] = x[3] - x[1];
#else
  y[0] = x[0] + x[1] + x[2];
  y[1] = x[1] - x[2] + x[3];
#endif
}
#elif STAGE == STAGE_WEIGHTS
INLINE void transform(const T_V* x, T_V* y) {
  const float p_scale = 1 / (2 * P2 * (P2 - Q2));
  const float q_scale = 1 / (2 * Q2 * (Q2 - P2));
  y[0] = x[0] * (1 / (P2 * Q2));
  butterfly(y + 1, (x[0] + P2 * x[2]) * p_scale, x[1] * (P * p_scale));
  butterfly(y + 3, (x[0] + Q2 * x[2]) * q_scale, x[1] * (Q * q_scale));
  y[5] = x[2];
}
#elif STAGE == STAGE_INPUT
INLINE void transform(const T_V* x, T_V* y) {
  y[0] = P2 * Q2 * x[0] + (x[4] - (P2 + Q2) * x[2]);
  butterfly(y + 1, x[4] - Q2 * x[2], P * (x[3] - Q2 * x[1]));
  butterfly(y + 3, x[4] - P2 * x[2], Q * (x[3] - P2 * x[1]));
  y[5] = P2 * Q2 * x[1] + (x[5] - (P2 + Q2) * x[3]);
}
#else
INLINE void transform(const T_V* x, T_V* y) {
  const T_V p_sum = x[1] + x[2];
  const T_V p_difference = x[1] - x[2];
  const T_V q_sum = x[3] + x[4];
  const T_V q_difference = x[3] - x[4];
  y[0] = x[0] + p_sum + q_sum;
  y[1] = P * p_difference + Q * q_difference;
  y[2] = P2 * p_sum + Q2 * q_sum;
  y[3] = P2 * P * p_difference + (Q2 * Q * q_difference + x[5]);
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
  // Doing some channels twice is quicker than a wide ragged vector.
  const int channel = WIDTH > 2 ? min(vector * WIDTH, max(channels - WIDTH, 0)) : vector * WIDTH;
  const int count = channels - channel;
  const int top = tile_row * TILE - pad_h;
  const int left = tile_column * TILE - pad_w;

  T_V halfway[IN][OUT];
  EACH(j, IN) {
    T_V column[IN];
    T_V result[OUT];
    EACH(i, IN) {
#if STAGE == STAGE_OUTPUT
      column[i] = load(i * SIDE + j, tile, channel, count, 0);
#else
      // Loading always, from a safe place, lets a tile's loads be in flight together.
      const int h = top + (int)i;
      const int w = left + (int)j;
      const int safe_h = clamp(h, 0, height - 1);
      const int safe_w = clamp(w, 0, width - 1);
      const T_V x = load(plane, safe_h, safe_w, channel, count, 0);
      column[i] = safe_h == h && safe_w == w ? x : (T_V)0;
#endif
    }
    transform(column, result);
    EACH(i, OUT) halfway[j][i] = result[i];
  }
  EACH(i, OUT) {
    T_V row[IN];
    T_V result[OUT];
    EACH(j, IN) row[j] = halfway[j][i];
    transform(row, result);
    EACH(j, OUT) {
#if STAGE == STAGE_OUTPUT
      const int h = top + (int)i;
      const int w = left + (int)j;
      if (h < height && w < width) store(plane, h, w, channel, result[j], count);
#else
      store(i * SIDE + j, tile, channel, result[j], count);
#endif
    }
  }
}
