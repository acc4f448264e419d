// A convolution of halves on tensor cores that copies each input pixel once for all the taps of a
// plane. With the padding written out, the lines of all planes form one long row of positions, and
// a tap is a shift along it. A tile is TILE_M positions, of which those in the padding are wasted.
//
//   positions   . . . . .      a stage:  | TILE_M positions, and the halo that the taps reach |
//               . a b c d                | TILE_N columns of tap 0 | of tap 1 | ...           |
//               . e f g h
//               '-pitch_w'     tap (h, w) starts h * pitch_w + w positions into the stage
//
// A step is CHUNKS chunks of the channels, at one tap of the depth. A work-group takes several
// tiles, so that the next one's steps arrive while it stores.
//
// Defines:   B_STORED, STAGES, TILE_ALIGNMENT, STAGED_POSITIONS
// Arguments: b, b_pitch, tap_chunks, planes, tiles, groups, pitch_w/, pitch_h/, column_tiles/,
//            channel_steps/, steps
// Hooks:     b_batch
// Also:      those of include/gemm/tile.cl

#include "include/gemm/tile.cl"

#define PLANE_TAPS (SIZE_H * SIZE_W)
#define ROWS_PER_PASS (GROUP_SIZE / CHUNKS)
#define PASSES(rows) (((rows) + ROWS_PER_PASS - 1) / ROWS_PER_PASS)
#define A_PASSES PASSES(STAGED_POSITIONS)
#define PIECES (A_PASSES + PASSES(PLANE_TAPS * TILE_N))
#define STAGE_CHUNKS ((STAGED_POSITIONS + PLANE_TAPS * TILE_N) * CHUNKS)
// The copies start during the first taps, to have arrived by the last.
#define COPYING_TAPS ((PLANE_TAPS + 1) / 2)

typedef struct {
  int tile;
  int step;
} Work;

INLINE Work work_after(PARAMETERS, Work work) {
  const bool is_last = work.step + 1 == steps;
  const Work next = {is_last ? work.tile + groups : work.tile, is_last ? 0 : work.step + 1};
  return next;
}

// One chunk for each work-item.
INLINE void copy_piece(PARAMETERS, Work work, int piece, __local uint4* stage) {
  TAKE_DIGIT(column_tile, work.tile, column_tiles);
  TAKE_DIGIT(channel_step, work.step, channel_steps);
  const int chunk = channel_step * CHUNKS + THREAD % CHUNKS;
  const bool exists = chunk < tap_chunks;
  __local uint4* mine = stage + SWIZZLED(THREAD / CHUNKS, THREAD % CHUNKS, CHUNKS);
  if (piece >= A_PASSES) {
    const uint row = (piece - A_PASSES) * ROWS_PER_PASS + THREAD / CHUNKS;
    if (row >= PLANE_TAPS * TILE_N) return;
    const int column = column_tile * TILE_N + COLUMN_IN_TILE_ROW(row % TILE_N);
    const int tap = work.step * PLANE_TAPS + row / TILE_N;
    COPY_CHUNK(UNCACHED, mine + STAGED_POSITIONS * CHUNKS + (piece - A_PASSES) * GROUP_SIZE,
               b + b_batch(0),
               min(clamp_column(ARGUMENTS, column), columns - 1) * b_pitch +
                   (tap * tap_chunks + chunk) * PER_CHUNK,
               exists);
    return;
  }
  const uint row = piece * ROWS_PER_PASS + THREAD / CHUNKS;
  if (row >= STAGED_POSITIONS) return;
  int image = work.tile * TILE_M + row;
  TAKE_DIGIT(x, image, pitch_w);
  TAKE_DIGIT(y, image, pitch_h);
  const int w = x - pad_w;
  const int h = y - pad_h;
  bool inside = exists & (image < planes) & ((uint)w < (uint)in_w) & ((uint)h < (uint)in_h);
  int offset = h * a_h + w * a_w + chunk * PER_CHUNK;
#if HAS_DEPTH
  TAKE_DIGIT(od, image, out_d);
  const int d = od * stride_d - pad_d + work.step * dilation_d;
  inside &= (uint)d < (uint)in_d;
  offset += d * a_d;
#endif
  COPY_CHUNK(UNCACHED, mine + piece * GROUP_SIZE, a + a_batch(0), offset + image * a_image, inside);
}

INLINE void store_tile(PARAMETERS, SUM sums[ROWS][COLUMNS][WIDTH], int tile) {
  TAKE_DIGIT(column_tile, tile, column_tiles);
  FOR_EACH_VECTOR {
    int plane = tile * TILE_M + ROW_OF(i);
    TAKE_DIGIT(x, plane, pitch_w);
    TAKE_DIGIT(y, plane, pitch_h);
    const int column = column_tile * TILE_N + COLUMN_OF(j);
    if (x >= out_w || y >= out_h || plane >= planes || column >= columns) continue;
    STORE_SUMS(0, (plane * out_h + y) * out_w + x, column, (SUM_V)(GATHER8(sums[i][j])));
  }
}

KERNEL {
  BIND_ARGUMENTS;
  __local uint4 stages[STAGES * STAGE_CHUNKS] __attribute__((aligned(TILE_ALIGNMENT)));
  Work copied = {get_group_id(0), 0};
  NO_UNROLL for (int stage = 0; stage < STAGES - 1; ++stage) {
    UNROLL for (int piece = 0; piece < PIECES; ++piece) {
      if (copied.tile < tiles) copy_piece(ARGUMENTS, copied, piece, stages + stage * STAGE_CHUNKS);
    }
    COMMIT_COPIES;
    copied = work_after(ARGUMENTS, copied);
  }
  int ready = 0;
  int vacant = (STAGES - 1) * STAGE_CHUNKS;
  NO_UNROLL for (int tile = get_group_id(0); tile < tiles; tile += groups) {
    SUM sums[ROWS][COLUMNS][WIDTH];
    FOR_EACH_SUM sums[i][j][e] = 0;
    NO_UNROLL for (int step = 0; step < steps; ++step) {
      AWAIT_COPIES(STAGES - 2);
      PUBLISH_TILES(stages + ready);
      barrier(CLK_LOCAL_MEM_FENCE);
      STEP_LOOP for (int tap = 0; tap < PLANE_TAPS; ++tap) {
        multiply_shifted_tiles(sums, stages + ready,
                               tap / SIZE_W * dilation_h * pitch_w + tap % SIZE_W * dilation_w,
                               stages + ready + (STAGED_POSITIONS + tap * TILE_N) * CHUNKS);
        STEP_LOOP for (int piece = tap; tap < COPYING_TAPS && piece < PIECES;
                       piece += COPYING_TAPS) {
          if (copied.tile < tiles) copy_piece(ARGUMENTS, copied, piece, stages + vacant);
        }
      }
      COMMIT_COPIES;
      copied = work_after(ARGUMENTS, copied);
      AWAIT_MULTIPLIES(0);
      vacant = ready;
      ready = ready == (STAGES - 1) * STAGE_CHUNKS ? 0 : ready + STAGE_CHUNKS;
    }
    FOR_EACH_SUM SETTLE(sums[i][j][e]);
    store_tile(ARGUMENTS, sums, tile);
  }
}
