// Gives each element its chain of updates, which works for any type without atomics.
//
// Defines:   T, REPLACES; unless REPLACES COMBINE
// Arguments: size, links (from elementwise/scatter_link.cl)
// Hooks:     load_data(position), load_update(update), store(position)

#include "include/combine.cl"

#define FOR_EACH_UPDATE(u) for (int u = links[position]; u >= 0; u = links[size + u])

// Chains come in no fixed order. Up to this length they are applied in the order of the updates,
// so that rounding is the same in every run.
#define LONGEST_ORDERED_CHAIN 64

KERNEL {
  BIND_ARGUMENTS;
  const int position = get_global_id(0);
  if (position >= size) return;
  T value = load_data(position, 1, 0);
  int count = 0;
  int last = -1;
  FOR_EACH_UPDATE(u) {
    ++count;
    last = max(last, u);
  }
#if REPLACES
  if (count > 0) value = load_update(last, 1, 0);
#else
  int update = -1;
  for (int i = 0; i < count; ++i) {
    if (count > LONGEST_ORDERED_CHAIN) {
      update = links[i == 0 ? position : size + update];
    } else {
      int next = last;
      FOR_EACH_UPDATE(u) next = u > update ? min(next, u) : next;
      update = next;
    }
    const T operand = load_update(update, 1, 0);
    value = COMBINE(value, operand);
  }
#endif
  store(position, value, 1);
}
