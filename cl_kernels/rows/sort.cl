// One pass of a merge sort of indices: sorted runs of `run` elements become runs of `merged`. Each
// element finds its place by searching the other runs. Only the first `wanted` of a run matter.
//
// Defines:   T, DESCENDING, FIRST_PASS
// Arguments: items, row_length/, run, merged, wanted; unless FIRST_PASS previous
// Hooks:     load(row, index), store(row, place)

INLINE bool is_below(T a, T b) { return a < b || (a == a && b != b); }

INLINE bool precedes(T a, int a_index, T b, int b_index) {
  if (is_below(a, b)) return !DESCENDING;
  return is_below(b, a) ? DESCENDING : a_index < b_index;
}

#if FIRST_PASS
#define INDEX_AT(position) (position)
#else
#define INDEX_AT(position) previous[row * row_length + (position)]
#endif

KERNEL {
  BIND_ARGUMENTS;
  int row = get_global_id(0);
  if (row >= items) return;
  TAKE_DIGIT(position, row, row_length);
  int place = position % run;
  if (place >= wanted) return;
  const int own_run = position - place;
  const int first = position - position % merged;
  const int index = INDEX_AT(position);
  const T key = load(row, index, 1, 0);
  for (int start = first; start < row_length && start - first < merged; start += run) {
    if (start == own_run) continue;
    int low = 0;
    int high = min(min(run, wanted), row_length - start);
    while (low < high) {
      const int middle = (low + high) / 2;
      const int other = INDEX_AT(start + middle);
      if (precedes(load(row, other, 1, 0), other, key, index)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low;
  }
  if (place < wanted) store(row, first + place, index, 1);
}
