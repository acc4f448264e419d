// intrinsics/half.cl lane by lane, since Mesa would put a vector in private memory.

INLINE float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }
INLINE ushort to_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}

#include "include/half_vectors.cl"
