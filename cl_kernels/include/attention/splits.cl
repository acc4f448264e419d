// For attention in which a unit of ROWS rows, the queries of all the heads that share a key head,
// has its visible keys cut into spans for up to `splits` work-groups. A span has at least
// SHORTEST_SPAN keys, so a short history leaves most of them idle. If more than one is used, each
// leaves in `partials`, for each row, its sums, then its largest score and its total weight.
//
// Defines:   ROWS, VALUE_DEPTH, SHORTEST_SPAN, SPLITS_KEYS, LOADS (in flight), SPANS_IN_FLIGHT
// Arguments: rows, columns, row_tiles/; with SPLITS_KEYS splits/, partials
// Hooks:     store(batch, row, column)
// Also:      those of include/attention/softmax.cl

#include "include/attention/softmax.cl"
#include "include/private_arrays.cl"

#define ITEM ((int)get_local_id(0))
#define EACH_SHARED(i, count) NO_UNROLL for (int i = ITEM; i < (count); i += GROUP_SIZE)
// A loop whose loads should wait together, where there are registers for that. Elsewhere its count
// is hidden, by adding 0: Mesa would unroll it, and keep an address for each turn in a register.
#if LOADS > 2
#define OVERLAPPED(i, count) UNROLL_BY(LOADS) for (int i = 0; i < (count); ++i)
#else
#define OVERLAPPED(i, count) NO_UNROLL for (int i = 0; i < (count) + min(keys, 0); ++i)
#endif
#define PARTIAL_PITCH (VALUE_DEPTH + 2)
#define PARTIAL(unit, split, row) \
  (partials + (((unit)*splits + (split)) * ROWS + (row)) * PARTIAL_PITCH)

typedef struct {
  int unit;
  int batch;
  int first_row;
  int split;
  int used_splits;
  int first_key;
  int end_key;
} Share;

INLINE void find_share(PARAMETERS, Share* share, int unit, int split) {
  int batch = unit;
  TAKE_DIGIT(row_tile, batch, row_tiles);
  share->unit = unit;
  share->batch = batch;
  // Later queries see more keys, so they start first.
  share->first_row = (row_tiles - 1 - row_tile) * ROWS;
  share->split = split;
  int2 all = (int2)(keys, 0);
  OVERLAPPED(i, ROWS) {
    const int2 own = visible_keys(ARGUMENTS, batch, min(share->first_row + i, rows - 1));
    all = (int2)(min(all.x, own.x), max(all.y, own.y));
  }
#if SPLITS_KEYS
  const int count = max(all.y - all.x, 1);
  const int span = max(QUOTIENT(count + splits - 1, splits), SHORTEST_SPAN);
  share->used_splits = (count + span - 1) / span;
  share->first_key = all.x + split * span;
  share->end_key = min(share->first_key + span, all.y);
#else
  share->used_splits = 1;
  share->first_key = all.x;
  share->end_key = all.y;
#endif
}

INLINE float weight_of(float x, float largest) {
  return quick_exp2((x - SHIFT_FOR(largest)) * M_LOG2E_F);
}

INLINE void store_result(PARAMETERS, const Share* share, int row, int column, float largest,
                         float total, float sum) {
  row += share->first_row;
  if (row >= rows || column >= columns) return;
  const float whole = whole_weight(ARGUMENTS, share->batch, row, largest, total);
  store(share->batch, row, column, IS_VOID(whole) ? 0 : sum / whole, 1);
}

#if SPLITS_KEYS
INLINE void combine_splits(PARAMETERS, const Share* share) {
  EACH_SHARED(i, ROWS * VALUE_DEPTH) {
    const int row = i / VALUE_DEPTH;
    const int column = i % VALUE_DEPTH;
    float largest = -INFINITY;
    float total = 0;
    float sum = 0;
    NO_UNROLL for (int first = 0; first < share->used_splits; first += SPANS_IN_FLIGHT) {
      float tops[SPANS_IN_FLIGHT];
      float totals[SPANS_IN_FLIGHT];
      float sums[SPANS_IN_FLIGHT];
      float top = largest;
      EACH(j, SPANS_IN_FLIGHT) {
        __global const float* part =
            PARTIAL(share->unit, min(first + (int)j, share->used_splits - 1), row);
        tops[j] = part[VALUE_DEPTH];
        totals[j] = part[VALUE_DEPTH + 1];
        sums[j] = part[column];
        top = fmax(top, tops[j]);
      }
      const float rescale = weight_of(largest, top);
      largest = top;
      total *= rescale;
      sum *= rescale;
      EACH(j, SPANS_IN_FLIGHT) {
        if (first + (int)j >= share->used_splits) continue;
        total += totals[j] * weight_of(tops[j], top);
        sum += sums[j] * weight_of(tops[j], top);
      }
    }
    store_result(ARGUMENTS, share, row, column, largest, total, sum);
  }
}
#endif
