// STORE_SUMS(batch, row, column, sums) takes WIDTH sums of a product through its epilogue. With
// HAS_B_ZERO they must first lose B_ZEROS(batch, row, column) times their row's sum of `a`.
//
// Defines:   HAS_B_ZERO, HAS_BIAS_RESIDUAL_CLAMP (one text for all such epilogues), GROUPED
//            (batches lie side by side in the output's columns)
// Arguments: columns; with HAS_BIAS_RESIDUAL_CLAMP has_bias, has_residual
// Hooks:     store and load_b_zero of (batch, row, column); with HAS_BIAS_RESIDUAL_CLAMP store,
//            load_bias and load_residual, all of (row, column)

#if HAS_BIAS_RESIDUAL_CLAMP
INLINE void store_bias_residual_clamp(PARAMETERS, int row, int column, SUM_V sums) {
  if (has_bias) sums += load_bias(row, column, WIDTH, 0);
  if (has_residual) sums += load_residual(row, column, WIDTH, 0);
  store(row, column, sums, WIDTH);
}
#define STORE_SUMS(batch, row, column, sums) store_bias_residual_clamp(ARGUMENTS, row, column, sums)
#elif GROUPED
#define B_ZEROS(batch, row, column) \
  load_b_zero(0, row, (batch)*columns + (column), columns - (column), 0)
#define STORE_SUMS(batch, row, column, sums) \
  store(0, row, (batch)*columns + (column), sums, columns - (column))
#else
#define B_ZEROS(batch, row, column) load_b_zero(batch, row, column, columns - (column), 0)
#define STORE_SUMS(batch, row, column, sums) store(batch, row, column, sums, columns - (column))
#endif
