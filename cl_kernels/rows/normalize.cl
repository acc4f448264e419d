// Softmax, and normalisation to zero mean and unit variance: two statistics of a row, then the row
// again. With KEPT above 0, a work-item keeps its share of the row in that many registers.
//
// Defines:   KEPT, SOFTMAX; with SOFTMAX LOGARITHM, else CENTER
// Arguments: unless SOFTMAX epsilon
// Hooks:     store, indexed as load is
// Also:      those of include/row_reduction.cl

#include "include/row_reduction.cl"

DEFINE_ROW_FOLD(fold_sum, ADD, FLOAT_SUM)
DEFINE_ROW_FOLD(fold_max, fmax, FLOAT_MAX)

#if ALONG_ROW
#define STORE(row, at, value) store(row, at, value, length - (at))
#else
#define STORE(row, at, value) store(at, row, value, rows - (row))
#endif

#if KEPT > 0
#define FOR_EACH(statement)                      \
  UNROLL for (int i = 0; i < KEPT; ++i) {        \
    const int at = LANE * STEP_WIDTH + i * STEP; \
    if (at < end) statement;                     \
  }
#define ELEMENT(fill) kept[i]
#define OVER_ROW(total, op, identity, term) \
  T_V total = (T_V)(identity);              \
  FOR_EACH(total = op(total, term))
#else
#define FOR_EACH(statement) \
  for (int at = LANE * STEP_WIDTH; at < end; at += STEP) statement
#define ELEMENT(fill) LOAD(row, at, fill)
#define OVER_ROW(total, op, identity, term) ACCUMULATE(total, op, identity, 0, end, term)
#endif

// Lanes past a row's end take a value that adds nothing to the statistic.
#if ALONG_ROW
#define NEUTRAL(x) (x)
#else
#define NEUTRAL(x) 0
#endif

INLINE T_V exp_unless_zero(T_V x) { return x == 0 ? (T_V)(0) : exp(x); }
INLINE T_V one_if_zero(T_V x) { return x == 0 ? (T_V)(1) : (T_V)(0); }
INLINE T_V square(T_V x) { return x * x; }

KERNEL {
  BIND_ARGUMENTS;
  __local ROW scratch[SCRATCH_SIZE];
  const int row = (get_group_id(0) * ROWS_PER_GROUP + ROW_IN_GROUP) * ROW_WIDTH;
  const int end = row < rows ? length : 0;
#if KEPT > 0
  T_V kept[KEPT];
  // What is never set would hold its register all through a chain.
  UNROLL for (int i = 0; IN_CHAIN && i < KEPT; ++i) kept[i] = 0;
  FOR_EACH(kept[i] = LOAD(row, at, 0));
#endif

#if SOFTMAX
  OVER_ROW(largest, fmax, -INFINITY, ELEMENT(-INFINITY));
  const ROW shift = fold_max(largest, scratch);
#if LOGARITHM
  // The largest terms are counted apart, or adding their 1 would round away a sum of small ones.
  OVER_ROW(rest, ADD, 0, exp_unless_zero(ELEMENT(-INFINITY) - shift));
  OVER_ROW(ones, ADD, 0, one_if_zero(ELEMENT(-INFINITY) - shift));
  const ROW rest_total = fold_sum(rest, scratch);
  const ROW log_total = log1p(rest_total + (fold_sum(ones, scratch) - 1));
  FOR_EACH(STORE(row, at, ELEMENT(0) - shift - log_total));
#else
  OVER_ROW(sum, ADD, 0, exp(ELEMENT(-INFINITY) - shift));
  const ROW scale = 1 / fold_sum(sum, scratch);
  FOR_EACH(STORE(row, at, exp(ELEMENT(0) - shift) * scale));
#endif

#else
#if CENTER
  OVER_ROW(sum, ADD, 0, ELEMENT(0));
  const ROW mean = fold_sum(sum, scratch) / (T)length;
#else
  const ROW mean = 0;
#endif
  OVER_ROW(squares, ADD, 0, square(ELEMENT(NEUTRAL(mean)) - mean));
  const ROW scale = 1 / sqrt(fold_sum(squares, scratch) / (T)length + epsilon);
  FOR_EACH(STORE(row, at, (ELEMENT(0) - mean) * scale));
#endif
}
