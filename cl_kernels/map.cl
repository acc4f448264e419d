// Any elementwise formula, copy or gather: each work-item stores WIDTH neighbours in a row.

KERNEL {
  BIND_ARGUMENTS;
  int row = get_global_id(0);
  if (row >= items) return;
#if ONE_ROW
  store(0, row * WIDTH, length - row * WIDTH);
#else
  TAKE_DIGIT(vector, row, row_vectors);
  store(row, vector * WIDTH, length - vector * WIDTH);
#endif
}
