// intrinsics/shuffle.cl in PTX.

#define SUBGROUP_SIZE_IS_CONSTANT 1
#define SUBGROUP_SIZE 32

INLINE float shuffle_xor(float x, int mask) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(mask));
  return x;
}
