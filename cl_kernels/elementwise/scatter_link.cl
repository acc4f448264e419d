// Chains the updates of each element. links[0, size) are the lists' heads, which start at -1, and
// links[size + u] follows update u.
//
// Defines:   none
// Arguments: items, size, links
// Hooks:     load_position(update)

KERNEL {
  BIND_ARGUMENTS;
  const int update = get_global_id(0);
  if (update >= items) return;
  const int position = load_position(update, 1, 0);
  const bool inside = position >= 0 && position < size;
  links[size + update] = inside ? atomic_xchg(links + position, update) : -1;
}
