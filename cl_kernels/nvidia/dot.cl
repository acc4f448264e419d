// intrinsics/dot.cl in PTX.

INLINE int add_dot(LeftQuad a, RightQuad b, int sum) {
  asm("dp4a." BY_SIGNS("s32.s32", "s32.u32", "u32.s32", "u32.u32") " %0, %1, %2, %0;"
      : "+r"(sum)
      : "r"(as_uint(a)), "r"(as_uint(b)));
  return sum;
}
