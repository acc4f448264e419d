// The four-byte dot product of include/add_dot.cl that no OpenCL extension spells.

INLINE int add_dot(LeftQuad a, RightQuad b, int sum) { return sum + plain_dot(a, b); }
