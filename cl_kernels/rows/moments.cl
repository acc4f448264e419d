// The count, mean and sum of squared deviations of each part of each row, in one reading. An
// element is itself such a triple, so a second launch of this merges the parts.
//
// Deviations are taken from the mean so far, which moves after each block, so nothing large
// cancels.
//
// Arguments: parts/, part_length
// Hooks:     load_count and load_squares, indexed as load is; store_count, store_mean and
//            store_squares (part, row)
// Also:      those of include/row_reduction.cl

#include "include/row_reduction.cl"

DEFINE_ROW_FOLD(fold_sum, ADD, FLOAT_SUM)

#define BLOCK_STEPS 64

KERNEL {
  BIND_ARGUMENTS;
  __local ROW scratch[SCRATCH_SIZE];
  int group = get_group_id(0);
  TAKE_DIGIT(part, group, parts);
  const int row = (group * ROWS_PER_GROUP + ROW_IN_GROUP) * ROW_WIDTH;
  const int begin = part * part_length + LANE * STEP_WIDTH;
  const int end = row < rows ? min((part + 1) * part_length, length) : 0;

  T_V count = 0, squares = 0;
  T_V mean = begin < end ? LOAD(row, begin, 0) : (T_V)(0);
  for (int block = begin; block < end; block += BLOCK_STEPS * STEP) {
    T_V sum = 0, block_squares = 0;
    const int block_end = min(block + BLOCK_STEPS * STEP, end);
    UNROLL_BY(4) for (int at = block; at < block_end; at += STEP) {
      const T_V weight = LOAD_BY(load_count, row, at, 0);
      const T_V deviation = LOAD(row, at, 0) - mean;
      count += weight;
      sum += weight * deviation;
      block_squares += weight * deviation * deviation + LOAD_BY(load_squares, row, at, 0);
    }
    const T_V shift = sum / max(count, (T_V)(1));
    mean += shift;
    squares += block_squares - sum * shift;
  }

  const ROW row_count = fold_sum(count, scratch);
  const ROW row_mean = fold_sum(count * mean, scratch) / max(row_count, (ROW)(1));
  const T_V apart = mean - row_mean;
  const ROW row_squares = fold_sum(fabs(squares) + count * apart * apart, scratch);
  if (LANE != 0 || row >= rows) return;
  store_count(part, row, row_count, rows - row);
  store_mean(part, row, row_mean, rows - row);
  store_squares(part, row, row_squares, rows - row);
}
