// The table from which a chain runs, as runtime/executor/chain_table.cc writes it. Each launch is
// cut into parts. A work-group draws the next part's ticket, so whatever it waits for has started,
// however few groups run at once.
//
//   table     | DRAWN | FINISHED | LEFT | a chain's records | the next chain's | ...
//   record    | the fields below | a buffer's number for each pointer | the other arguments |
//
//   tickets   0 1 2 | 3 | 4 5 | 6 7 8 ...    A part starts once AWAITED parts have finished.
//   launch      a   | b |  c  |   d          Launches that do not depend on each other, such as b
//   AWAITED     0   | 3 |  3  |   6          and c, wait for the same.
//
// Defines:   BUFFER_PARAMETERS, BUFFER_ARGUMENTS, COUNTER_WORDS

enum {
  AT_LENGTH,
  AT_MEMBER,
  AT_FIRST_TICKET,
  AT_PARTS,
  AT_AWAITED,
  AT_STARTS_EARLY,
  AT_GROUPS,
  AT_FETCH_BUFFER,
  AT_FETCH_START,
  AT_FETCH_SHARE,
  AT_FETCH_END,
  AT_OPERANDS
};
enum { DRAWN, FINISHED, LEFT };

#define CHAIN_PARAMETERS \
  __global ulong *table, uint first_word, uint words, uint tickets, BUFFER_PARAMETERS
#define COUNTER(which) ((__global uint*)(table + (which)*COUNTER_WORDS))
// By the last work-group to leave.
#define CLEAR_COUNTERS *COUNTER(DRAWN) = *COUNTER(FINISHED) = *COUNTER(LEFT) = 0

// A member's first local array is aligned as the memory is, and the others to this.
#define LOCAL_ROOM(bytes) (((bytes) + 127) / 128 * 128)
#define TAKE_LOCAL(bytes) ((chain_place.memory += LOCAL_ROOM(bytes)) - LOCAL_ROOM(bytes))
