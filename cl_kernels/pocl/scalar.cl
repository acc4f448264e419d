// intrinsics/scalar.cl for PoCL, which would gather offsets into a vector, and then take each
// pointer out of that at every step.

#define KEEP_SCALAR(variable) __asm__("" : "+r"(variable))
