// Sum, product, minimum or maximum of each row. A long row may be cut into parts, which a second
// launch combines.
//
// Defines:   COMBINE, IDENTITY, METHOD
// Arguments: parts/, part_length
// Hooks:     store(part, row)
// Also:      those of include/row_reduction.cl

#include "include/row_reduction.cl"

DEFINE_ROW_FOLD(fold, COMBINE, METHOD)

KERNEL {
  BIND_ARGUMENTS;
  __local ROW scratch[SCRATCH_SIZE];
  int group = get_group_id(0);
  TAKE_DIGIT(part, group, parts);
  const int row = (group * ROWS_PER_GROUP + ROW_IN_GROUP) * ROW_WIDTH;
  const int begin = part * part_length;
  const int end = row < rows ? min(begin + part_length, length) : 0;
  ACCUMULATE(mine, COMBINE, IDENTITY, begin, end, LOAD(row, at, IDENTITY));
  const ROW total = fold(mine, scratch);
  if (LANE == 0 && row < rows) store(part, row, total, rows - row);
}
