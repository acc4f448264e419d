// Linear attention through all its tokens. The columns of a head's state do not affect each other,
// so LANES work-items keep one column in registers from the first token to the last:
//
//   element of the column   0  1  2  3  4  5  6  7 ...
//   work-item (LANES = 4)   0  1  2  3  0  1  2  3
//
// Defines:   T, IS_FLOAT32, WIDTH, LANES, ALONG_ROW, DEPTH, DELTA, RETAINS_BY_HEAD
// Arguments: columns, width/, heads/, tokens, batch, heads_per_key, heads_per_query,
//            outputs_per_head, first_kept, scale
// Hooks:     load_q, load_k, load_v and load_retention(sequence, token, head, element),
//            load_rate(sequence, token, head), load_state(sequence, head, element, column),
//            store(row, column)

#include "include/row_reduction.cl"

DEFINE_ROW_FOLD(fold_sum, ADD, FLOAT_SUM)

#define SHARE ((DEPTH + LANES - 1) / LANES)
#if LANES > 1
#define UNROLL_SHARE UNROLL
#else
#define UNROLL_SHARE
#endif
#define FOR_EACH(statement)                          \
  UNROLL_SHARE for (int i = 0; i < SHARE; ++i) {     \
    const int at = i * LANES + LANE;                 \
    if (DEPTH % LANES == 0 || at < DEPTH) statement; \
  }

KERNEL {
  BIND_ARGUMENTS;
  __local T scratch[SCRATCH_SIZE];
  const int index = get_group_id(0) * ROWS_PER_GROUP + ROW_IN_GROUP;
  // Spare work-items repeat the last column, as all must reach the barriers.
  const bool stores = index < columns;
  int sequence = min(index, columns - 1);
  TAKE_DIGIT(column, sequence, width);
  TAKE_DIGIT(head, sequence, heads);
  const int key_head = head / heads_per_key;
  const int first_query = head / heads_per_query * outputs_per_head;
  const int output_rows = batch * tokens * heads * outputs_per_head;

  T state[SHARE];
  T key[SHARE];
  FOR_EACH(state[i] = load_state(sequence, head, at, column, 1, 0));
  for (int token = 0; token < tokens; ++token) {
    FOR_EACH(key[i] = load_k(sequence, token, key_head, at, 1, 0));
#if RETAINS_BY_HEAD
    const T retention = load_retention(sequence, token, head, 0, 1, 0);
    FOR_EACH(state[i] *= retention);
#else
    FOR_EACH(state[i] *= load_retention(sequence, token, head, at, 1, 0));
#endif
    T update = load_v(sequence, token, head, column, 1, 0);
#if DELTA
    T recalled = 0;
    FOR_EACH(recalled += state[i] * key[i]);
    update = (update - fold_sum(recalled, scratch)) * load_rate(sequence, token, head, 1, 0);
#endif
    FOR_EACH(state[i] += key[i] * update);

    for (int output = 0; output < outputs_per_head; ++output) {
      T sum = 0;
      FOR_EACH(sum += state[i] * load_q(sequence, token, first_query + output, at, 1, 0));
      sum = fold_sum(sum, scratch);
      const int row = ((sequence * tokens + token) * heads + head) * outputs_per_head + output;
      if (stores && LANE == 0) store(row, column, sum * scale, 1);
    }
    if (stores && token >= first_kept) {
      const int matrix = ((token - first_kept) * batch + sequence) * heads + head;
      FOR_EACH(store(output_rows + matrix * DEPTH + at, column, state[i], 1));
    }
  }
}
