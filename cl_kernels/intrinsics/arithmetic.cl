// Operations that some compilers do slowly when they are written plainly.
//
// opaque(word) may hide from the compiler where a value came from.
// TWO_ULP_QUOTIENT(n, a, b) divides vectors of n floats, and may be 2 ulp off.
// LOAD_WORDS and STORE_WORDS move an aligned vector T of narrow elements as its n 32-bit words.
// quick_exp2(x) is approximate, and may give 0 for less than the smallest normal float.
// COARSE_ERF(n, x) is within 4e-7 of erf, which for small x is not relatively close.
// and_or(word, mask, bits) is word & mask | bits.
// PREFETCH(pointer, count) says that `count` elements will soon be read.
// read_once(pointer) loads a uint4 that need not stay in any cache.
// MARK_PLACE(number) may keep the compiler from merging code with that at other numbers.

#define opaque(word) (word)
#define TWO_ULP_QUOTIENT(n, a, b) ((a) / (b))
#define LOAD_WORDS(T, n, pointer) *(__global const T*)(pointer)
#define STORE_WORDS(T, n, pointer, value) *(__global T*)(pointer) = (value)
#define quick_exp2(x) native_exp2(x)
#define COARSE_ERF(n, x) rational_erf##n(x)
#define and_or(word, mask, bits) (((word) & (mask)) | (bits))
#define PREFETCH(pointer, count)
#define read_once(pointer) (*(pointer))
#define MARK_PLACE(number)
