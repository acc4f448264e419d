// Which keys a query sees, and how its weighted sum is finished.
//
// Defines:   HAS_RANGE, HAS_SINK, NAN_IS_ZERO
// Arguments: keys
// Hooks:     with HAS_RANGE range(batch, query, side); with HAS_SINK sink(batch, query)

// The first key and the end of them. An empty range is (keys, 0), which widens no other.
INLINE int2 visible_keys(PARAMETERS, int batch, int query) {
#if HAS_RANGE
  const int first = max(range(batch, query, 0, 1, 0), 0);
  const int end = min(range(batch, query, 1, 1, 0), keys);
  return first < end ? (int2)(first, end) : (int2)(keys, 0);
#else
  return (int2)(0, keys);
#endif
}

// With &&, NVIDIA's compiler branches around every score.
#define IS_VISIBLE(key, visible) ((!HAS_RANGE | ((key) >= (visible).x)) & ((key) < (visible).y))

// Covers what `count` queries see. The whole work-group must call it.
INLINE int2 keys_of_group(PARAMETERS, __local int* bounds, int batch, int first_query, int count) {
#if HAS_RANGE
  const int item = get_local_id(0);
  const int2 own = visible_keys(ARGUMENTS, batch, first_query + min(item, count - 1));
  if (item == 0) bounds[0] = own.x, bounds[1] = own.y;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item < count) atomic_min(bounds, own.x), atomic_max(bounds + 1, own.y);
  barrier(CLK_LOCAL_MEM_FENCE);
  return (int2)(bounds[0], bounds[1]);
#else
  return (int2)(0, keys);
#endif
}

// What is taken from scores before exp, given the largest so far.
#define SHIFT_FOR(largest) ((largest) == -INFINITY ? 0 : (largest))

// `total` is the sum of exp(score - SHIFT_FOR(largest)) over the keys. This adds the sink.
INLINE float whole_weight(PARAMETERS, int batch, int query, float largest, float total) {
#if HAS_SINK
  const float extra = sink(batch, query, 1, 0);
  // Without keys the sums are 0, and must stay so however small the sink's weight.
  if (total == 0 && extra > -INFINITY) return 1;
  return total + exp(extra - SHIFT_FOR(largest));
#else
  return total;
#endif
}

#define IS_VOID(whole) (NAN_IS_ZERO && !((whole) > 0))
