// STORE_SUMS(batch, row, column, sums) takes WIDTH sums of a product through its epilogue. With
// HAS_INITIAL_SUMS the epilogue lacks its first terms, and the sums must start from INITIAL_SUMS.
// With HAS_B_ZERO they must first lose B_ZEROS times their row's sum of `a`.
//
// Defines:   HAS_INITIAL_SUMS, HAS_B_ZERO, HAS_BIAS_RESIDUAL_CLAMP (one text for all such
//            epilogues); without that GROUPED (batches lie side by side in the output's columns)
// Arguments: columns; with HAS_BIAS_RESIDUAL_CLAMP has_bias, has_residual
// Hooks:     store, load_initial and load_b_zero of (batch, row, column); with
//            HAS_BIAS_RESIDUAL_CLAMP store, load_bias and load_residual, all of (row, column)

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
#else
#define OUTPUT_BATCH(batch) (GROUPED ? 0 : (batch))
#define OUTPUT_COLUMN(batch, column) (GROUPED ? (batch)*columns + (column) : (column))
#define LOAD_FOR_SUMS(hook, batch, row, column) \
  hook(OUTPUT_BATCH(batch), row, OUTPUT_COLUMN(batch, column), columns - (column), 0)
#define INITIAL_SUMS(batch, row, column) LOAD_FOR_SUMS(load_initial, batch, row, column)
#define B_ZEROS(batch, row, column) LOAD_FOR_SUMS(load_b_zero, batch, row, column)
#define STORE_SUMS(batch, row, column, sums) \
  store(OUTPUT_BATCH(batch), row, OUTPUT_COLUMN(batch, column), sums, columns - (column))
#endif
