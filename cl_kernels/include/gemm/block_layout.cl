// A reshaped matrix is cut into blocks of `height` lines by K0 channels. `stack` blocks that lie
// below each other make one row of the result, in which they follow the channels together. A block
// is stored as pieces: its lines, or with TRANSPOSE its channels. With `interleave`, the blocks of
// a stack take turns piece by piece.
//
// Defines:   K0, TRANSPOSE

#define PIECE_SIZE(height) (TRANSPOSE ? (height) : K0)

// Where block `block` of the lines starts, at step `step` of `steps` along the channels.
INLINE int block_start(int block, int step, int steps, int height, int stack, bool interleave) {
  const int in_stack = block % stack * (interleave ? PIECE_SIZE(height) : height * K0);
  return (block / stack * steps + step) * (height * K0 * stack) + in_stack;
}

// Line i, channel c, from the block's start.
INLINE int within_block(int i, int c, int height, int stack, bool interleave) {
  const int piece_pitch = PIECE_SIZE(height) * (interleave ? stack : 1);
  return TRANSPOSE ? c * piece_pitch + i : i * piece_pitch + c;
}
