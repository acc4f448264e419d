// The gate of squeeze-and-excite: each channel's mean, then two small dense layers. One work-group
// does all of one image, and keeps the values between the three phases in local memory.
//
// Defines:   POOLS, MOST_VALUES
// Arguments: channels, hidden, columns; with POOLS pixels
// Hooks:     load(image, pixel, channel); with POOLS finish_pool(image, channel);
//            load_first(channel, unit), finish_first(image, unit), load_second(unit, column),
//            store(image, column)

#define MOST_SLICES 32

// For each four of `outputs` from `at` on, adds up `term` over k < depth, then runs `finish` on
// `sum`. Where the outputs are few, slices of the group take turns over k.
#define PHASE(outputs, depth, term, finish)                                           \
  {                                                                                   \
    const int across = min((outputs + 3) / 4, GROUP_SIZE);                            \
    const int slices = min(GROUP_SIZE / across, min(depth, MOST_SLICES));             \
    const int slice = item / across;                                                  \
    NO_UNROLL for (int first = 0; first < outputs; first += 4 * across) {             \
      const int at = first + 4 * (item - slice * across);                             \
      const int count = outputs - at;                                                 \
      const int end = slice < slices && count > 0 ? depth : 0;                        \
      float4 sum = 0;                                                                 \
      UNROLL_BY(4) for (int k = slice; k < end; k += slices) sum += term;             \
      parts[item] = sum;                                                              \
      barrier(CLK_LOCAL_MEM_FENCE);                                                   \
      if (slice == 0 && count > 0) {                                                  \
        for (int part = 1; part < slices; ++part) sum += parts[item + part * across]; \
        finish;                                                                       \
      }                                                                               \
      barrier(CLK_LOCAL_MEM_FENCE);                                                   \
    }                                                                                 \
  }

KERNEL {
  BIND_ARGUMENTS;
  __local float4 parts[GROUP_SIZE];
  __local float means[MOST_VALUES];
  __local float units[MOST_VALUES];
  const int item = get_local_id(0);
  const int image = get_group_id(0);
#if POOLS
  PHASE(channels, pixels, load(image, k, at, count, 0),
        vstore4(finish_pool(image, at, sum, count, 0), 0, means + at));
#else
  for (int at = 4 * item; at < channels; at += 4 * GROUP_SIZE) {
    vstore4(load(image, 0, at, channels - at, 0), 0, means + at);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  PHASE(hidden, channels, means[k] * load_first(k, at, 4, 0),
        vstore4(finish_first(image, at, sum, count, 0), 0, units + at));
  PHASE(columns, hidden, units[k] * load_second(k, at, 4, 0), store(image, at, sum, count));
}
