// The order of a sort: NaN is the largest, and equal keys keep their places.
//
// Defines:   T, DESCENDING

INLINE bool is_below(T a, T b) { return a < b || (a == a && b != b); }

INLINE bool precedes(T a, int a_index, T b, int b_index) {
  if (is_below(a, b)) return !DESCENDING;
  return is_below(b, a) ? DESCENDING : a_index < b_index;
}
