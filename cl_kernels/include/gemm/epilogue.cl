// STORE_SUMS(batch, row, column, sums) takes WIDTH sums of a product through its epilogue. With
// HAS_INITIAL_SUMS the epilogue lacks its first terms, and the sums must start from INITIAL_SUMS.
//
// Defines:   HAS_INITIAL_SUMS, HAS_BIAS_RESIDUAL_CLAMP (one text for all such epilogues); without
//            that GROUPED (batches lie side by side in the output's columns)
// Arguments: columns; with HAS_BIAS_RESIDUAL_CLAMP has_bias, has_residual
// Hooks:     store and load_initial of (batch, row, column); with HAS_BIAS_RESIDUAL_CLAMP store,
//            load_bias and load_residual, all of (row, column)

#if HAS_BIAS_RESIDUAL_CLAMP
INLINE SUM_V add_bias_and_residual(PARAMETERS, int row, int column, SUM_V sums) {
  if (has_bias) sums += load_bias(row, column, WIDTH, 0);
  if (has_residual) sums += load_residual(row, column, WIDTH, 0);
  return sums;
}
#define INITIAL_SUMS(batch, row, column) add_bias_and_residual(ARGUMENTS, row, column, 0)
#define STORE_SUMS(batch, row, column, sums) \
  store(row, column,                         \
        HAS_INITIAL_SUMS ? sums : add_bias_and_residual(ARGUMENTS, row, column, sums), WIDTH)
#elif GROUPED
#define INITIAL_SUMS(batch, row, column) \
  load_initial(0, row, (batch)*columns + (column), columns - (column), 0)
#define STORE_SUMS(batch, row, column, sums) \
  store(0, row, (batch)*columns + (column), sums, columns - (column))
#else
#define INITIAL_SUMS(batch, row, column) load_initial(batch, row, column, columns - (column), 0)
#define STORE_SUMS(batch, row, column, sums) store(batch, row, column, sums, columns - (column))
#endif
