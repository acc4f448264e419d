// intrinsics/counter.cl in PTX.

INLINE int count_finished(__global int* counter, int parts) {
  int before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"((ulong)counter), "r"(parts - 1)
               : "memory");
  return before;
}
