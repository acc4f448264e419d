// The first pass of a sort of which few elements are wanted. A work-item walks through a run of a
// row and holds the best `kept` so far in order; most elements lose to the last of those at once.
//
// Defines:   MOST_KEPT
// Arguments: items, row_length, run, runs/, kept
// Hooks:     load(row, index), store(row, place)
// Also:      those of include/sort_order.cl

#include "include/sort_order.cl"

KERNEL {
  BIND_ARGUMENTS;
  int row = get_global_id(0);
  if (row >= items) return;
  TAKE_DIGIT(which, row, runs);
  T keys[MOST_KEPT];
  int indices[MOST_KEPT];
  int count = 0;
  const int first = which * run;
  const int end = first + min(run, row_length - first);
  for (int index = first; index < end; ++index) {
    const T key = load(row, index, 1, 0);
    if (count == kept && !precedes(key, index, keys[kept - 1], indices[kept - 1])) continue;
    count = min(count + 1, kept);
    int place = count - 1;
    for (; place > 0 && precedes(key, index, keys[place - 1], indices[place - 1]); --place) {
      keys[place] = keys[place - 1];
      indices[place] = indices[place - 1];
    }
    keys[place] = key;
    indices[place] = index;
  }
  for (int place = 0; place < count; ++place) store(row, which * kept + place, indices[place], 1);
}
