// Copies, converts or clears evenly spaced runs of elements. The executor moves caches with it, so
// it is a whole program and no template: it serves every cache without another compilation.
// Each work-group takes one chunk of one run. Offsets and pitches count elements.

enum { BYTES, WORDS, NARROW, WIDEN, ZERO_BYTES, ZERO_WORDS };

__kernel void copy_runs(__global uchar* to, const ulong to_first, const ulong to_pitch,
                        __global const uchar* from, const ulong from_first, const ulong from_pitch,
                        const ulong length, const ulong chunk, const ulong chunks,
                        const ulong mode) {
  const ulong run = get_group_id(0) / chunks;
  const ulong first = get_group_id(0) % chunks * chunk;
  const ulong end = min(first + chunk, length);
  for (ulong i = first + get_local_id(0); i < end; i += get_local_size(0)) {
    const size_t target = to_first + run * to_pitch + i;
    const size_t source = from_first + run * from_pitch + i;
    if (mode == BYTES) {
      to[target] = from[source];
    } else if (mode == WORDS) {
      ((__global uint*)to)[target] = ((__global const uint*)from)[source];
    } else if (mode == NARROW) {
      vstore_half_rte(((__global const float*)from)[source], target, (__global half*)to);
    } else if (mode == WIDEN) {
      ((__global float*)to)[target] = vload_half(source, (__global const half*)from);
    } else if (mode == ZERO_BYTES) {
      to[target] = 0;
    } else {
      ((__global uint*)to)[target] = 0;
    }
  }
}
