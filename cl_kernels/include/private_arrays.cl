// For arrays that must stay in registers. Unions are no way to their lanes: Mesa's compilers put
// every union in private memory.

// Mesa ignores the pragma on a long body, but always unrolls a loop whose counter is the index,
// with no conversion, into an array of exactly that length.
#define EACH(i, count) UNROLL for (long i = 0; i < (count); ++i)

// GATHER lists `width` elements from array[at] on. SPREAD sets them to the lanes of a vector.
#define GATHER(width, array, at) JOIN(GATHER_, width)(array, at)
#define GATHER_1(array, at) array[at]
#define GATHER_2(array, at) array[at], array[(at) + 1]
#define GATHER_4(array, at) GATHER_2(array, at), GATHER_2(array, (at) + 2)
#define GATHER_8(array, at) GATHER_4(array, at), GATHER_4(array, (at) + 4)
#define GATHER_16(array, at) GATHER_8(array, at), GATHER_8(array, (at) + 8)

#define SPREAD(width, array, at, vector) JOIN(SPREAD_, width)(array, at, vector)
#define SPREAD_1(array, at, v) array[at] = v
#define SPREAD_2(array, at, v) array[at] = v.x, array[(at) + 1] = v.y
#define SPREAD_3(array, at, v) SPREAD_2(array, at, v), array[(at) + 2] = v.z
#define SPREAD_4(array, at, v) SPREAD_2(array, at, v.lo), SPREAD_2(array, (at) + 2, v.hi)
#define SPREAD_8(array, at, v) SPREAD_4(array, at, v.lo), SPREAD_4(array, (at) + 4, v.hi)
#define SPREAD_16(array, at, v) SPREAD_8(array, at, v.lo), SPREAD_8(array, (at) + 8, v.hi)
