// A chain: consecutive launches as one. This form is for PoCL's threads, and a work-group is one
// work-item. runtime/executor/chain_program.cc adds the members, which are the launches' kernels.
//
// Defines:   LOCAL_BYTES
// Also:      those of include/chain_table.cl

#include "include/chain_table.cl"

#define MEMBER_RESULT void
#define MEMBER_PARAMETERS \
  __global const ulong *record, __global uchar **buffers, uint part, __local uchar *memory
#define MEMBER_ARGUMENTS record, buffers, part, memory
static inline void run_any_member(uint member, MEMBER_PARAMETERS);

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void run_chain(CHAIN_PARAMETERS) {
  __local uchar memory[LOCAL_BYTES] __attribute__((aligned(128)));
  __global uchar* buffers[] = {BUFFER_ARGUMENTS};
  __global const ulong* record = table + first_word;
  while (true) {
    const uint ticket = __atomic_fetch_add(COUNTER(DRAWN), 1, __ATOMIC_RELAXED);
    if (ticket >= tickets) break;
    while (ticket >= record[AT_FIRST_TICKET] + record[AT_PARTS]) record += record[AT_LENGTH];
    while (__atomic_load_n(COUNTER(FINISHED), __ATOMIC_ACQUIRE) < record[AT_AWAITED]) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    run_any_member(record[AT_MEMBER], record, buffers, ticket - record[AT_FIRST_TICKET], memory);
    __atomic_fetch_add(COUNTER(FINISHED), 1, __ATOMIC_RELEASE);
  }
  if (__atomic_add_fetch(COUNTER(LEFT), 1, __ATOMIC_ACQ_REL) == get_num_groups(0)) CLEAR_COUNTERS;
}

// What members see. Those whose groups have several work-items use none of the last three.
typedef struct {
  size_t item;
  __local uchar* memory;
} Place;

#undef get_global_id
#undef get_group_id
#undef get_local_id
#undef barrier
#define get_global_id(axis) chain_place.item
#define get_group_id(axis) chain_place.item
#define get_local_id(axis) ((size_t)0)
#define barrier(flags)
#define AWAIT_INPUTS
