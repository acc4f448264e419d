// A copy whose source is contiguous along another axis than its target. A work-item turns a square
// of WIDTH vectors in registers, and 4 x 8 neighbours cover whole memory sectors on both sides.
//
// Defines:   T, WIDTH (4 or 8)
// Arguments: items, rows, columns, patch_rows/, patch_columns/
// Hooks:     load(matrix, column, row), store(matrix, row, column)

KERNEL {
  BIND_ARGUMENTS;
  const int item = get_global_id(0);
  int matrix = item / 32;
  TAKE_DIGIT(patch_column, matrix, patch_columns);
  TAKE_DIGIT(patch_row, matrix, patch_rows);
  const int row = (patch_row * 4 + item % 4) * WIDTH;
  const int column = (patch_column * 8 + item / 4 % 8) * WIDTH;
  if (item >= items || row >= rows || column >= columns) return;

  T square[WIDTH][WIDTH];
  UNROLL for (int j = 0; j < WIDTH; ++j) {
    const T_V along_rows = load(matrix, column + j, row, WIDTH, 0);
    JOIN(SPREAD, WIDTH)(square[j], along_rows);
  }
  UNROLL for (int i = 0; i < WIDTH; ++i) {
    T along_columns[WIDTH];
    UNROLL for (int j = 0; j < WIDTH; ++j) along_columns[j] = square[j][i];
    store(matrix, row + i, column, (T_V)(JOIN(GATHER, WIDTH)(along_columns)), WIDTH);
  }
}
