// One pass of a merge sort of indices: every `ways` sorted runs become one. Each element finds its
// place by searching the other runs. A run stands for `run` elements of the row, but only its first
// `kept` are held, and of a merged run the first `merged_kept`.
//
// Defines:   FIRST_PASS
// Arguments: items, row_length, run, runs/, kept/, ways, merged_kept; unless FIRST_PASS previous
// Hooks:     load(row, index), store(row, place)
// Also:      those of include/sort_order.cl

#include "include/sort_order.cl"

#if FIRST_PASS
#define INDEX_AT(which, place) (which)
#else
#define INDEX_AT(which, place) previous[(row * runs + (which)) * kept + (place)]
#endif
#define LENGTH_OF(which) min(kept, row_length - (which)*run)

KERNEL {
  BIND_ARGUMENTS;
  int row = get_global_id(0);
  if (row >= items) return;
  TAKE_DIGIT(own_place, row, kept);
  TAKE_DIGIT(own_run, row, runs);
  if (own_place >= LENGTH_OF(own_run)) return;
  const int merged = own_run / ways;
  const int index = INDEX_AT(own_run, own_place);
  const T key = load(row, index, 1, 0);
  int place = own_place;
  for (int which = merged * ways; which < min(merged * ways + ways, runs); ++which) {
    if (which == own_run) continue;
    int low = 0;
    int high = LENGTH_OF(which);
    while (low < high) {
      const int middle = (low + high) / 2;
      const int other = INDEX_AT(which, middle);
      if (precedes(load(row, other, 1, 0), other, key, index)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low;
  }
  if (place < merged_kept) store(row, merged * merged_kept + place, index, 1);
}
