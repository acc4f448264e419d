// Four bytes of each operand, and their dot product in plain arithmetic.
//
// Defines:   A_SIGNED, B_SIGNED, FLIPS_B (b is multiplied with the other sign)

#define QUAD_B_SIGNED (B_SIGNED != FLIPS_B)

#if A_SIGNED
#define LeftQuad char4
#else
#define LeftQuad uchar4
#endif
#if QUAD_B_SIGNED
#define RightQuad char4
#else
#define RightQuad uchar4
#endif

INLINE int plain_dot(LeftQuad a, RightQuad b) {
  const int4 products = convert_int4(a) * convert_int4(b);
  return products.x + products.y + products.z + products.w;
}
