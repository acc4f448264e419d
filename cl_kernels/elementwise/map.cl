// Any elementwise formula, copy or gather: each work-item stores WIDTH neighbours in a row.
//
// Defines:   WIDTH, ONE_ROW, TRANSPOSES, SIDE_RESULTS (up to 2)
// Arguments: items, length; unless ONE_ROW row_vectors/; with TRANSPOSES across_count/
// Hooks:     store(row, column), or with TRANSPOSES store(row, across, column); for the side
//            results, which are single numbers, store_side0 and store_side1

KERNEL {
  BIND_ARGUMENTS;
  int row = get_global_id(0);
  if (row >= items) return;
#if SIDE_RESULTS > 0
  if (row == 0) store_side0(0, 1);
#endif
#if SIDE_RESULTS > 1
  if (row == 0) store_side1(0, 1);
#endif
#if ONE_ROW
  store(0, row * WIDTH, length - row * WIDTH);
#elif TRANSPOSES
  // Neighbouring work-items read neighbours, and pairs of them write whole memory sectors.
  const int half_of_pair = row % 2;
  row /= 2;
  TAKE_DIGIT(across, row, across_count);
  TAKE_DIGIT(pair, row, row_vectors);
  const int column = (pair * 2 + half_of_pair) * WIDTH;
  if (column < length) store(row, across, column, length - column);
#else
  TAKE_DIGIT(vector, row, row_vectors);
  store(row, vector * WIDTH, length - vector * WIDTH);
#endif
}
