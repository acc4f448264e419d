// A matrix product of two operands that gemm/reshape_blocks.cl has laid out: `a` in blocks of M0
// rows, V0 to a stack, and `b` in blocks of N0 columns, H0 to a stack. Every block is whole.
//
// Defines:   B_STORED, V0, H0, LHS_INTERLEAVE, RHS_INTERLEAVE, TRANSPOSE
// Arguments: items, b, steps, row_blocks/, column_blocks/
// Hooks:     b_batch
// Also:      those of include/gemm/left.cl

#include "include/gemm/block_layout.cl"
#include "include/gemm/left.cl"

// Fills tile[height][K0] with one vector load for each piece of the block.
#if TRANSPOSE
#define LOAD_BLOCK(Value, tile, start, height, stack, interleave)                            \
  EACH(c, K0) {                                                                              \
    Value piece[height];                                                                     \
    LOAD_PIECE(Value, height, piece, start + within_block(0, c, height, stack, interleave)); \
    EACH(i, height) tile[i][c] = piece[i];                                                   \
  }
#else
#define LOAD_BLOCK(Value, tile, start, height, stack, interleave)                          \
  EACH(i, height) {                                                                        \
    LOAD_PIECE(Value, K0, tile[i], start + within_block(i, 0, height, stack, interleave)); \
  }
#endif
#if IS_HALF && !MULTIPLIES_HALVES
#define PIECE(size, from) JOIN(vload_half, size)(0, (__global const half*)(from))
#else
#define PIECE(size, from) DECODED(size, VLOAD(size, from))
#endif
#define LOAD_PIECE(Value, size, to, from)             \
  const JOIN(Value, size) vector = PIECE(size, from); \
  SPREAD(size, to, 0, vector)

KERNEL {
  BIND_ARGUMENTS;
  int batch = get_global_id(0);
  if (batch >= items) return;
  TAKE_DIGIT(column_block, batch, column_blocks);
  TAKE_DIGIT(row_block, batch, row_blocks);
  __global const A_STORED* left =
      a + a_batch(batch) + block_start(row_block, 0, steps, M0, V0, LHS_INTERLEAVE);
  __global const B_STORED* right =
      b + b_batch(batch) + block_start(column_block, 0, steps, N0, H0, RHS_INTERLEAVE);

  Sums sums;
  Terms terms;
  CLEAR(sums);
  CLEAR(terms);
  FOR_STEPS(NO_UNROLL, steps, terms, sums) {
    LeftTile left_tile;
    B_VALUE runs[N0][K0];
    LOAD_BLOCK(A_VALUE, left_tile, left, M0, V0, LHS_INTERLEAVE);
    LOAD_BLOCK(B_VALUE, runs, right, N0, H0, RHS_INTERLEAVE);
    RightTile right_tile;
    EACH(c, K0) {
      B_VALUE row[N0];
      EACH(j, N0) row[j] = runs[j][c];
      EACH(v, VECTORS) right_tile[c][v] = (B_VALUE_V)(GATHER(WIDTH, row, v * WIDTH));
    }
    multiply_tiles(left_tile, right_tile, K0, terms);
    left += M0 * K0 * V0;
    right += N0 * K0 * H0;
  }
  settle(terms, sums);
  store_sums(ARGUMENTS, sums, batch, row_block * M0, column_block * N0);
}
