// A running sum or product. Each of a row's LANES work-items takes one stretch of it.
//
// Defines:   COMBINE, IDENTITY, EXCLUSIVE, REVERSE
// Hooks:     store(row, at)
// Also:      those of include/row_reduction.cl

#include "include/row_reduction.cl"

#define POSITION(i) (REVERSE ? length - 1 - (i) : (i))

KERNEL {
  BIND_ARGUMENTS;
  const int row = get_group_id(0) * ROWS_PER_GROUP + ROW_IN_GROUP;
  const int stretch = (length + LANES - 1) / LANES;
  const int begin = LANE * stretch;
  const int end = row < rows ? min(begin + stretch, length) : 0;
  T running = IDENTITY;
#if LANES > 1
  __local T totals[GROUP_SIZE];
  for (int i = begin; i < end; ++i) running = COMBINE(running, LOAD(row, POSITION(i), 0));
  totals[get_local_id(0)] = running;
  barrier(CLK_LOCAL_MEM_FENCE);
  running = IDENTITY;
  for (int before = LANE; before > 0; --before) {
    running = COMBINE(running, totals[get_local_id(0) - before * LANE_SPACING]);
  }
#endif
  for (int i = begin; i < end; ++i) {
    const T next = COMBINE(running, LOAD(row, POSITION(i), 0));
    store(row, POSITION(i), EXCLUSIVE ? running : next, 1);
    running = next;
  }
}
