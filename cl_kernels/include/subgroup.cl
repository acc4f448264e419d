// Combining values between the work-items of a one-dimensional group: within subgroups where the
// device has them, and through local memory for the rest.
//
// DEFINE_LANE_FOLD(name, T, op, method) defines name(values, count, lanes, spacing, scratch). It
// replaces each of `count` values by its combination over the `lanes` work-items that lie `spacing`
// apart, both powers of two. Every work-item of the group must call it. `scratch` is count *
// GROUP_SIZE of T. The method is FLOAT_SUM, FLOAT_MAX, OF_FLOATS (any op) or OF_ANY_TYPE.
//
//   work-item   0 1 2 3 4 5 6 7 | 8 9 ...      4 lanes, spacing 2
//   fold        a b a b a b a b | c d ...
//               '--- span ----'
//
// Defines:   SUBGROUPS: 0 none, 1 with reductions, 2 with shuffles

#include "intrinsics/shuffle.cl"

#if SUBGROUPS > 0 && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#define EACH_VALUE UNROLL for (int i = 0; i < count; ++i)

// A method raises `apart`, the distance between lanes whose values are still to be combined.
#define OF_ANY_TYPE(op)
#if SUBGROUPS == 2
#define OF_FLOATS(op)                                    \
  for (; apart < min(span, SUBGROUP_SIZE); apart *= 2) { \
    EACH_VALUE {                                         \
      const float other = shuffle_xor(values[i], apart); \
      values[i] = op(values[i], other);                  \
    }                                                    \
  }
#else
#define OF_FLOATS(op)
#endif

#if SUBGROUPS == 1
#define BY_REDUCTION(function)                  \
  if (spacing == 1 && lanes >= SUBGROUP_SIZE) { \
    EACH_VALUE values[i] = function(values[i]); \
    apart = SUBGROUP_SIZE;                      \
  }
#define FLOAT_SUM(op) BY_REDUCTION(sub_group_reduce_add)
#define FLOAT_MAX(op) BY_REDUCTION(sub_group_reduce_max)
#else
#define FLOAT_SUM OF_FLOATS
#define FLOAT_MAX OF_FLOATS
#endif

// A tree halves the parts. A few subgroups' parts are read by everyone instead, to spare barriers.
#define DEFINE_LANE_FOLD(name, T, op, method)                                            \
  INLINE void name(T* values, int count, int lanes, int spacing, __local T* scratch) {   \
    const int span = lanes * spacing;                                                    \
    int apart = spacing;                                                                 \
    method(op);                                                                          \
    if (apart >= span) return;                                                           \
    const int place = get_local_id(0) & (span - 1);                                      \
    const int left = min(span, apart > spacing ? 8 * apart : apart);                     \
    __local T* own = scratch + get_local_id(0);                                          \
    barrier(CLK_LOCAL_MEM_FENCE);                                                        \
    EACH_VALUE own[i * GROUP_SIZE] = values[i];                                          \
    barrier(CLK_LOCAL_MEM_FENCE);                                                        \
    for (int distance = span / 2; distance >= left; distance /= 2) {                     \
      if (place < distance) {                                                            \
        EACH_VALUE {                                                                     \
          __local T* part = own + i * GROUP_SIZE;                                        \
          *part = op(*part, part[distance]);                                             \
        }                                                                                \
      }                                                                                  \
      barrier(CLK_LOCAL_MEM_FENCE);                                                      \
    }                                                                                    \
    EACH_VALUE {                                                                         \
      __local const T* parts = own + i * GROUP_SIZE - (place & -spacing);                \
      values[i] = parts[0];                                                              \
      for (int at = apart; at < left; at += apart) values[i] = op(values[i], parts[at]); \
    }                                                                                    \
  }
