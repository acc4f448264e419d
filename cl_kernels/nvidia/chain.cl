// intrinsics/chain.cl for a multiprocessor, which holds one work-group of the chain. That is cut
// into slots, and each runs work-groups of a member, with a barrier and local memory of its own.
//
//   work-items   | slot 0 | slot 1 | slot 2 | idle |
//   local        | slot 0     | slot 1     | slot 2     |     | this chain's records |
//
// Defines:   CHAIN_GROUP_SIZE, LOCAL_BYTES, MOST_WORDS, MOST_BUFFERS
// Also:      those of include/chain_table.cl

#include "include/chain_table.cl"

#define CHAIN_INLINE static inline __attribute__((always_inline))
// A member gives the next ticket, which only the last warp's first lane has.
#define MEMBER_RESULT uint
#define MEMBER_PARAMETERS                                                                      \
  __local const ulong *record, __local const ulong *buffers, uint part, __local uchar *memory, \
      __global ulong *table
#define MEMBER_ARGUMENTS record, buffers, part, memory, table
CHAIN_INLINE MEMBER_RESULT run_any_member(uint member, MEMBER_PARAMETERS);

CHAIN_INLINE uint item_in_chain(void) { return get_local_id(0); }

// The first lane's. This also tells the assembler that a branch on it keeps the warp together.
CHAIN_INLINE uint same_in_warp(uint word) {
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(word));
  return word;
}

// The likeliest to be idle keeps the counts.
#define IN_LAST_WARP (same_in_warp(item_in_chain() / 32) == CHAIN_GROUP_SIZE / 32 - 1)
#define IF_KEEPER(instruction) "{.reg .pred p; setp.eq.u32 p, %2, %3; @p " instruction ";}"
#define KEEPER_OPERANDS(counter) \
  "l"((ulong)COUNTER(counter)), "r"(item_in_chain()), "n"(CHAIN_GROUP_SIZE - 32)

CHAIN_INLINE uint draw_ticket(__global ulong* table) {
  uint ticket = 0;
  asm volatile(IF_KEEPER("atom.relaxed.gpu.global.inc.u32 %0, [%1], -1")
               : "+r"(ticket)
               : KEEPER_OPERANDS(DRAWN));
  return ticket;
}

// Warps may arrive from different places.
CHAIN_INLINE void meet(uint which, uint items) {
  asm volatile("barrier.sync %0, %1;" ::"r"(which), "r"(items) : "memory");
}

// For all work-items, once in each part. By then this launch's tickets are all drawn, so the next
// one can be on its way without taking a second part from a group that would be idle.
CHAIN_INLINE uint await_inputs(__global ulong* table, __local const ulong* record) {
  if (same_in_warp(item_in_chain() / 32) == 0) {
    const uint awaited = record[AT_AWAITED];
    uint finished;
    do {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                   : "=r"(finished)
                   : "l"((ulong)COUNTER(FINISHED))
                   : "memory");
    } while (same_in_warp(finished < awaited));
  }
  meet(0, CHAIN_GROUP_SIZE);
  return draw_ticket(table);
}

// Starts this part's share of a later launch's weights on their way into the second-level cache.
CHAIN_INLINE void fetch_weights(__local const ulong* record, __local const ulong* buffers,
                                uint part) {
  const ulong first = record[AT_FETCH_START] + part * record[AT_FETCH_SHARE];
  const ulong end = min(first + record[AT_FETCH_SHARE], record[AT_FETCH_END]);
  if (item_in_chain() != CHAIN_GROUP_SIZE - 64 || first >= end) return;
  asm volatile(
      "cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(buffers[record[AT_FETCH_BUFFER]] + first),
      "r"((uint)(end - first)));
}

// Moves `task` on to a ticket's record and part. A part of -1 is the end.
CHAIN_INLINE void find_task(__local const ulong* records, uint ticket, uint tickets,
                            __local int2* task) {
  if (!IN_LAST_WARP) return;
  ticket = same_in_warp(ticket);
  uint at = same_in_warp(task->x);
  while (ticket < tickets &&
         ticket >= (uint)records[at + AT_FIRST_TICKET] + (uint)records[at + AT_PARTS]) {
    at += (uint)records[at + AT_LENGTH];
  }
  *task = (int2)(at, ticket < tickets ? ticket - (uint)records[at + AT_FIRST_TICKET] : -1);
}

__kernel __attribute__((reqd_work_group_size(CHAIN_GROUP_SIZE, 1, 1))) void run_chain(
    CHAIN_PARAMETERS) {
  __local uchar memory[LOCAL_BYTES] __attribute__((aligned(1024)));
  __local ulong records[MOST_WORDS];
  __local ulong buffers[MOST_BUFFERS];
  __local int2 task;
  uint ticket = draw_ticket(table);
  _Pragma("unroll") for (uint i = 0; i < MOST_WORDS; i += CHAIN_GROUP_SIZE) {
    records[i + item_in_chain()] = table[first_word + min(i + item_in_chain(), words - 1)];
  }
  __global uchar* given[] = {BUFFER_ARGUMENTS};
  _Pragma("unroll") for (int i = 0; i < MOST_BUFFERS; ++i) buffers[i] = (ulong)given[i];
  task = 0;
  meet(0, CHAIN_GROUP_SIZE);
  find_task(records, ticket, tickets, &task);
  meet(0, CHAIN_GROUP_SIZE);
  for (int part = same_in_warp(task.y); part >= 0; part = same_in_warp(task.y)) {
    __local const ulong* record = records + same_in_warp(task.x);
    fetch_weights(record, buffers, part);
    ticket = run_any_member(same_in_warp(record[AT_MEMBER]), record, buffers, part, memory, table);
    find_task(records, ticket, tickets, &task);
    meet(0, CHAIN_GROUP_SIZE);
    asm volatile(IF_KEEPER("red.release.gpu.global.inc.u32 [%1], %0")::"n"(-1),
                 KEEPER_OPERANDS(FINISHED)
                 : "memory");
  }
  if (item_in_chain() != CHAIN_GROUP_SIZE - 32) return;
  uint left;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
               : "=r"(left)
               : "l"((ulong)COUNTER(LEFT))
               : "memory");
  if (left + 1 == get_num_groups(0)) CLEAR_COUNTERS;
}

// What members see.
typedef struct {
  uint group;
  __local uchar* memory;
  bool must_await;
  __global ulong* table;
  __local const ulong* record;
  uint* next_ticket;
} Place;

#define get_local_id(axis) ((size_t)(item_in_chain() % GROUP_SIZE))
#define get_local_size(axis) ((size_t)GROUP_SIZE)
#define get_group_id(axis) ((size_t)chain_place.group)
#define get_global_id(axis) (get_group_id(0) * GROUP_SIZE + get_local_id(0))
#define barrier(flags) meet(1 + item_in_chain() / GROUP_SIZE, GROUP_SIZE)
#define AWAIT_INPUTS          \
  if (chain_place.must_await) \
  *chain_place.next_ticket = await_inputs(chain_place.table, chain_place.record)
