// For the probes of slices and recorded queues. The result shows each launch's argument, range and
// place in the order, and each work-item's group.
__kernel void mix_words(__global uint* words, uint amount) {
  words[get_global_id(0)] = words[get_global_id(0)] * 3 + amount + (uint)get_group_id(0);
}
