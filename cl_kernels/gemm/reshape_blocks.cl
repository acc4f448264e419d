// Each work-item moves one block of a matrix to its place in the reshaped form, bit for bit. What a
// partial block lacks is 0.
//
// Defines:   STORED, HEIGHT, K0, STACK, INTERLEAVE, TRANSPOSE
// Arguments: items, from, from_step, to, to_batch, lines, channels, steps/, blocks/
// Hooks:     from_batch, from_line

#include "include/gemm/block_layout.cl"

KERNEL {
  BIND_ARGUMENTS;
  int batch = get_global_id(0);
  if (batch >= items) return;
  TAKE_DIGIT(step, batch, steps);
  TAKE_DIGIT(block, batch, blocks);
  __global const STORED* matrix = from + from_batch(batch);
  __global STORED* start =
      to + batch * to_batch + block_start(block, step, steps, HEIGHT, STACK, INTERLEAVE);

  STORED tile[HEIGHT][K0];
  UNROLL for (int i = 0; i < HEIGHT; ++i) {
    const int line = block * HEIGHT + i;
    const int offset = from_line(min(line, lines - 1));
    UNROLL for (int c = 0; c < K0; ++c) {
      const int k = step * K0 + c;
      tile[i][c] = line < lines && k < channels ? matrix[offset + k * from_step] : 0;
    }
  }
  UNROLL for (int i = 0; i < HEIGHT; ++i) {
    UNROLL for (int c = 0; c < K0; ++c) {
      start[within_block(i, c, HEIGHT, STACK, INTERLEAVE)] = tile[i][c];
    }
  }
}
