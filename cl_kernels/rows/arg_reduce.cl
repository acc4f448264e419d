// The index of each row's extreme element.
//
// Defines:   TAKES_MAX, LAST_INDEX
// Hooks:     store(0, row)
// Also:      those of include/row_reduction.cl

#include "include/row_reduction.cl"

// NaN beats every number; an index of -1 means "nothing yet".
INLINE bool beats(T x, int at, T best, int best_at) {
  if (at < 0 || best_at < 0) return best_at < 0;
  if (x == best || (x != x && best != best)) return LAST_INDEX ? at > best_at : at < best_at;
  return x != x || (TAKES_MAX ? x > best : x < best);
}

KERNEL {
  BIND_ARGUMENTS;
  const int row = get_group_id(0) * ROWS_PER_GROUP + ROW_IN_GROUP;
  T best = 0;
  int best_at = -1;
  for (int at = LANE; row < rows && at < length; at += LANES) {
    const T x = LOAD(row, at, 0);
    if (beats(x, at, best, best_at)) {
      best = x;
      best_at = at;
    }
  }
#if LANES > 1
  __local T values[GROUP_SIZE];
  __local int indices[GROUP_SIZE];
  const int mine = get_local_id(0);
  values[mine] = best;
  indices[mine] = best_at;
  for (int span = LANES / 2; span > 0; span /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const int other = mine + span * LANE_SPACING;
    if (LANE < span && beats(values[other], indices[other], values[mine], indices[mine])) {
      values[mine] = values[other];
      indices[mine] = indices[other];
    }
  }
  best_at = indices[mine];
#endif
  if (LANE == 0 && row < rows) store(0, row, best_at, 1);
}
