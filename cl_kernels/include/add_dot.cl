// add_dot(a, b, sum): the four-byte dot product of each vendor. Without IN_HARDWARE, a software
// form takes the same operands.
//
// Defines:   DOT, IN_HARDWARE
// Also:      those of include/plain_dot.cl

#include "include/plain_dot.cl"

#define DOT_KHRONOS 1
#define DOT_ARM 2
#define DOT_QUALCOMM 3
#define DOT_DP4A 4

#if A_SIGNED && QUAD_B_SIGNED
#define BY_SIGNS(ss, su, us, uu) ss
#elif A_SIGNED
#define BY_SIGNS(ss, su, us, uu) su
#elif QUAD_B_SIGNED
#define BY_SIGNS(ss, su, us, uu) us
#else
#define BY_SIGNS(ss, su, us, uu) uu
#endif

#if DOT == DOT_ARM && A_SIGNED != QUAD_B_SIGNED || DOT == DOT_QUALCOMM && QUAD_B_SIGNED
#error The instruction has no form for these signs.
#endif

#if DOT == DOT_DP4A
#include "intrinsics/dot.cl"
#elif DOT == 0 || !IN_HARDWARE
INLINE int add_dot(LeftQuad a, RightQuad b, int sum) { return sum + plain_dot(a, b); }
#elif DOT == DOT_KHRONOS
INLINE int add_dot(LeftQuad a, RightQuad b, int sum) {
  return sum + (int)BY_SIGNS(dot_4x8packed_ss_int, dot_4x8packed_su_int, dot_4x8packed_us_int,
                             dot_4x8packed_uu_uint)(as_uint(a), as_uint(b));
}
#elif DOT == DOT_ARM && defined(cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
INLINE int add_dot(LeftQuad a, RightQuad b, int sum) {
  return arm_dot_acc(a, b, (BY_SIGNS(int, int, uint, uint))sum);
}
#elif DOT == DOT_ARM
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
INLINE int add_dot(LeftQuad a, RightQuad b, int sum) { return sum + (int)arm_dot(a, b); }
#elif DOT == DOT_QUALCOMM
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
INLINE int add_dot(LeftQuad a, RightQuad b, int sum) {
  return BY_SIGNS(, qcom_dot8_acc, , qcom_udot8_acc)(as_uint(a), as_uint(b), sum);
}
#endif
