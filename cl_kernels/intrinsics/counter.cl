// How many of `parts` work-groups had finished before this one, whose stores it may now read. The
// last puts the counter back to 0.

INLINE int count_finished(__global int* counter, int parts) {
  int before;
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  before = atomic_inc(counter);
  if (before == parts - 1) atomic_xchg(counter, 0);
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  return before;
}
