// A product in which each row chooses its matrix of weights, so that the others are never read.
// LANES work-items share the depth of a block of ROWS by COLUMNS results. The rows of a block that
// lie side by side with one group make a run, and a run reads and decodes its weights once:
//
//   row     0  1  2  3 | 4  5  6  7
//   group   0  0  0  2 | 2  2  2  2      two runs in the first block, one in the second
//
// Defines:   T, IS_FLOAT32, WIDTH (1 or 8), LANES, ALONG_ROW, ROWS, COLUMNS, QUANTIZED, BITS,
//            CONVERT_CODES
// Arguments: rows, columns, depth, groups, column_tiles/, block/
// Hooks:     load_a(row, k), load_group(row), load_w(group, column, k or byte), load_scale and
//            load_zero(group, column, block), store(row, column)

#include "include/row_reduction.cl"

DEFINE_LANE_FOLD(add_lanes, T, ADD, ROW_METHOD(FLOAT_SUM))

INLINE T fold_sum(T total, __local T* scratch) {
  add_lanes(&total, 1, LANES, 1, scratch);
  return total;
}

INLINE T inner(T_V a, T_V b) {
#if WIDTH == 1
  return a * b;
#else
  return dot(a.lo, b.lo) + dot(a.hi, b.hi);
#endif
}

INLINE T_V weights_at(PARAMETERS, int group, int column, int k) {
#if !QUANTIZED
  return load_w(group, column, k, WIDTH, 0);
#else
  const int byte = k / (8 / BITS);
#if BITS == 8
  const T_V codes = CONVERT_CODES(load_w(group, column, byte, WIDTH, 0));
#elif WIDTH == 1
  const T_V codes = load_w(group, column, byte, 1, 0) >> (k * BITS % 8) & ((1 << BITS) - 1);
#else
#if BITS == 4
  const uint word = as_uint(load_w(group, column, byte, 4, 0));
#else
  const uint word = as_ushort(load_w(group, column, byte, 2, 0));
#endif
  const uint8 shifts = (uint8)(0, 1, 2, 3, 4, 5, 6, 7) * BITS;
  const T_V codes = CONVERT_CODES((uint8)(word) >> shifts & ((1 << BITS) - 1));
#endif
  const int at = QUOTIENT(k, block);
  return (codes - (T)load_zero(group, column, at, 1, 0)) * (T)load_scale(group, column, at, 1, 0);
#endif
}

KERNEL {
  BIND_ARGUMENTS;
  __local T scratch[SCRATCH_SIZE];
  int row_tile = get_group_id(0);
  TAKE_DIGIT(column_tile, row_tile, column_tiles);
  const int first_row = row_tile * ROWS;
  const int first_column = (column_tile * ROWS_PER_GROUP + ROW_IN_GROUP) * COLUMNS;
  const int row_count = min(ROWS, rows - first_row);

  T sums[ROWS][COLUMNS];
  UNROLL for (int r = 0; r < ROWS; ++r) { UNROLL for (int c = 0; c < COLUMNS; ++c) sums[r][c] = 0; }
  for (int begin = 0, end; begin < row_count; begin = end) {
    const int given = load_group(first_row + begin, 1, 0);
    end = begin + 1;
    while (end < row_count && load_group(first_row + end, 1, 0) == given) ++end;
    const int group = clamp(given, 0, groups - 1);
    for (int k = LANE * WIDTH; k < depth; k += LANES * WIDTH) {
      T_V weights[COLUMNS];
      UNROLL for (int c = 0; c < COLUMNS; ++c) {
        weights[c] = weights_at(ARGUMENTS, group, min(first_column + c, columns - 1), k);
      }
      UNROLL for (int r = 0; r < ROWS; ++r) {
        if (r < begin || r >= end) continue;
        const T_V a = load_a(first_row + r, k, WIDTH, 0);
        UNROLL for (int c = 0; c < COLUMNS; ++c) sums[r][c] += inner(a, weights[c]);
      }
    }
  }

  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
      const T total = fold_sum(sums[r][c], scratch);
      if (LANE == 0 && r < row_count && first_column + c < columns) {
        store(first_row + r, first_column + c, total, 1);
      }
    }
  }
}
