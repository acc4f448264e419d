// An RNN, GRU or LSTM layer over the whole device. A round is one product by the weights: a step,
// or half of one where RESETS_FIRST. A task is UNITS units of ROWS sequences in one round.
//
//   tickets   0 1 2 3 | 4 5 6 7 | 8 9 ...     A group draws the next ticket, so whatever it waits
//   round        0    |    1    |   2         for has started, however few groups run at once.
//
//   trail     [round][direction][sequence][plane][unit]; without WAITS, two rounds take turns
//   planes    the vector for the next product; then c, or the update gate's product and h
//
//   group     unit 0: lane 0 1 2 ... | unit 1: lane 0 1 2 ... | ...
//
// A unit's lanes share its weights, which they load before they wait. Lane r then finishes sequence
// r. The trail and `tickets` start as UNWRITTEN, so each word tells by itself when it has arrived.
// Without WAITS, the kernel is launched once for each round, and a group does one task.
//
// Defines:   LANES, DEPTH (a lane's vectors of 4 for each gate), ROWS, PLANES, WAITS
// Arguments: weights [direction][gate][unit][PITCH], trail, tickets, rounds, sequences,
// directions/,
//            batches/, slices/

#include "include/recurrent_cell.cl"
#include "include/subgroup.cl"

#define UNITS (GROUP_SIZE / LANES)
#define PITCH (LANES * DEPTH * 4)
#define SHARE ((ROWS * PITCH + GROUP_SIZE - 1) / GROUP_SIZE)
#define UNWRITTEN (-1)
#define EACH_VECTOR UNROLL for (int d = 0; d < DEPTH; ++d)
#define EACH_SHARE UNROLL for (int i = 0; i < SHARE; ++i)
#define ADD(a, b) ((a) + (b))

DEFINE_LANE_FOLD(add_lanes, float, ADD, FLOAT_SUM)

INLINE void publish(volatile __global int* word, float value) {
  *word = as_int(value) == UNWRITTEN ? as_int(NAN) : as_int(value);
}

KERNEL {
  BIND_ARGUMENTS;
  __local float4 staged[SHARE * GROUP_SIZE / 4];
  __local float scratch[GATES * GROUP_SIZE];
  __local int drawn;
  __local float* vectors = (__local float*)staged;
  const int lane = get_local_id(0) % LANES;

  do {
    if (get_local_id(0) == 0) drawn = atomic_inc(tickets) - UNWRITTEN;
    barrier(CLK_LOCAL_MEM_FENCE);
    int round = drawn;
    TAKE_DIGIT(slice, round, slices);
    TAKE_DIGIT(batch, round, batches);
    TAKE_DIGIT(direction, round, directions);
    if (WAITS && round >= rounds) return;
    const int turn = round >> RESETS_FIRST;
    const bool only_resets = RESETS_FIRST && round % 2 == 0;
    const int count = min(ROWS, sequences - batch * ROWS);
    const int own_unit = slice * UNITS + (int)get_local_id(0) / LANES;
    const int unit = min(own_unit, units - 1);
    const int sequence = batch * ROWS + lane;
    const bool finishes = lane < count && own_unit < units;

    float4 held[GATES * DEPTH];
    EACH_GATE {
      const bool is_used = !RESETS_FIRST || only_resets == (gate < 2);
      __global const float* row = weights + ((direction * GATES + gate) * units + unit) * PITCH;
      EACH_VECTOR {
        held[gate * DEPTH + d] = is_used ? ((__global const float4*)row)[d * LANES + lane] : 0;
      }
    }
    const int length = finishes ? clamp(load_length(sequence, 1, 0), 0, steps) : 0;
    const bool has_ended = turn >= length;
    const int step = has_ended ? turn : step_of(direction, turn, length);
    float inputs[GATES] = {0}, extras[3] = {0};
    if (!has_ended) load_terms(ARGUMENTS, step, direction, sequence, unit, inputs, extras);

    const int round_words = directions * sequences * PLANES * units;
    const int first = (direction * sequences + batch * ROWS) * PLANES * units;
    const int own = lane * PLANES * units + unit;
    volatile __global int* written = trail + (WAITS ? round : round & 1) * round_words + first;
    int words[SHARE], kept[PLANES];
    bool is_missing;
    do {
      is_missing = false;
      volatile __global int* before = written + (WAITS || round & 1 ? -round_words : round_words);
      EACH_SHARE {
        const int at = i * GROUP_SIZE + get_local_id(0);
        const int row = at / PITCH, k = at % PITCH;
        words[i] = row >= count || k >= units ? 0
                   : round > 0                ? before[row * PLANES * units + k]
                               : as_int(load_h(direction, batch * ROWS + row, k, 1, 0));
        is_missing |= words[i] == UNWRITTEN;
      }
      UNROLL for (int plane = 1; plane < PLANES; ++plane) {
        kept[plane] = finishes && round > 0 ? before[own + plane * units] : 0;
        is_missing |= kept[plane] == UNWRITTEN;
      }
    } while (WAITS && round > 0 && is_missing);
    EACH_SHARE vectors[i * GROUP_SIZE + get_local_id(0)] = as_float(words[i]);
    barrier(CLK_LOCAL_MEM_FENCE);

    float products[GATES] = {0};
    NO_UNROLL for (int row = 0; row < (ROWS == 1 ? 1 : count); ++row) {
      float sums[GATES];
      EACH_GATE {
        float4 sum = 0;
        EACH_VECTOR sum += held[gate * DEPTH + d] * staged[(row * DEPTH + d) * LANES + lane];
        sums[gate] = (sum.x + sum.y) + (sum.z + sum.w);
      }
      add_lanes(sums, GATES, LANES, 1, scratch);
      EACH_GATE products[gate] = lane == row ? sums[gate] : products[gate];
    }

    if (finishes) {
      float h = vectors[lane * PITCH + unit], c = 0;
#if CELL == LSTM
      c = round > 0 ? as_float(kept[1]) : load_c(direction, sequence, unit, 1, 0);
#elif RESETS_FIRST
      if (!only_resets) products[0] = as_float(kept[1]), h = as_float(kept[2]);
      publish(written + own + units, products[0]);
      publish(written + own + 2 * units, h);
      if (only_resets) h *= ACTIVATE(f, inputs[1] + products[1]);
#endif
      if (!has_ended && !only_resets) {
        h = advance(ARGUMENTS, direction, inputs, extras, products, h, &c);
      }
      publish(written + own, h);
      if (CELL == LSTM) publish(written + own + units, c);
      if (!only_resets) store(step, direction, sequence, unit, has_ended ? 0 : h, 1);
      if (round == rounds - 1) store_last(ARGUMENTS, direction, sequence, unit, h, c);
    }
  } while (WAITS);
}
