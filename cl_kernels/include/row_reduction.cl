// Shared by kernels that combine the elements of rows. LANES work-items share a row, and a
// work-group holds several. With ALONG_ROW, vectors and neighbouring work-items run along a row;
// otherwise they run across neighbouring rows, whichever is contiguous in memory.
//
// Defines:   T, IS_FLOAT32, WIDTH, LANES, ALONG_ROW, HAS_FEW_STEPS
// Arguments: rows, length
// Hooks:     load(row, at) with ALONG_ROW, else load(at, row)
// Also:      those of include/subgroup.cl

#define ROWS_PER_GROUP (GROUP_SIZE / LANES)
#if ALONG_ROW
#define LANE ((int)get_local_id(0) % LANES)
#define ROW_IN_GROUP ((int)get_local_id(0) / LANES)
#define LANE_SPACING 1
#define ROW_WIDTH 1
#define STEP_WIDTH WIDTH
#define LOAD_BY(hook, row, at, fill) hook(row, at, length - (at), fill)
#else
#define LANE ((int)get_local_id(0) / ROWS_PER_GROUP)
#define ROW_IN_GROUP ((int)get_local_id(0) % ROWS_PER_GROUP)
#define LANE_SPACING ROWS_PER_GROUP
#define ROW_WIDTH WIDTH
#define STEP_WIDTH 1
#define LOAD_BY(hook, row, at, fill) hook(at, row, rows - (row), fill)
#endif
#define LOAD(row, at, fill) LOAD_BY(load, row, at, fill)
#define STEP (LANES * STEP_WIDTH)

#include "include/combine.cl"
#include "include/subgroup.cl"

// Defines ROW name(T_V, scratch), which combines a vector's lanes if they belong to one row, then
// the work-items of the row. Every work-item of the group must call it.
#if ALONG_ROW
#define ROW T
#define FOLD_VECTOR(op, v) \
  T lanes[WIDTH];          \
  VSTORE(WIDTH, v, lanes); \
  ROW total = lanes[0];    \
  UNROLL for (int i = 1; i < WIDTH; ++i) total = op(total, lanes[i])
#else
#define ROW T_V
#define FOLD_VECTOR(op, v) ROW total = v
#endif

#if IS_FLOAT32 && (ALONG_ROW || WIDTH == 1)
#define ROW_METHOD(method) method
#else
#define ROW_METHOD(method) OF_ANY_TYPE
#endif

#define DEFINE_ROW_FOLD(name, op, method)                           \
  DEFINE_LANE_FOLD(JOIN(name, _lanes), ROW, op, ROW_METHOD(method)) \
  INLINE ROW name(T_V x, __local ROW* scratch) {                    \
    FOLD_VECTOR(op, x);                                             \
    JOIN(name, _lanes)(&total, 1, LANES, LANE_SPACING, scratch);    \
    return total;                                                   \
  }
#define SCRATCH_SIZE (LANES == 1 ? 1 : GROUP_SIZE)

// Unrolling is for long rows, and takes as long to build as all the rest.
#if HAS_FEW_STEPS
#define STEP_LOOP NO_UNROLL
#else
#define STEP_LOOP
#endif

// Combines `term`, which may use `at`, over this work-item's share of [begin, end). Going in blocks
// keeps the rounding of long sums small.
#define ACCUMULATE(total, op, identity, begin, end, term)                             \
  T_V total = (T_V)(identity);                                                        \
  for (int block = (begin) + LANE * STEP_WIDTH; block < (end); block += 128 * STEP) { \
    T_V partial = (T_V)(identity);                                                    \
    const int block_end = min(block + 128 * STEP, end);                               \
    STEP_LOOP for (int at = block; at < block_end; at += STEP) {                      \
      const T_V next = term;                                                          \
      partial = op(partial, next);                                                    \
    }                                                                                 \
    total = op(total, partial);                                                       \
  }
