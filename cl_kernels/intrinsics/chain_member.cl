// Follows each member of intrinsics/chain.cl, and runs a part of its work-groups.
//
// Defines:   CALL_MEMBER, MEMBER_LOCAL_BYTES, BUFFER_COUNT, NUMBER_COUNT

#define BUFFER(i) own_buffers[i]
#define NUMBER(i) own_numbers[i]

INLINE void run_member(MEMBER_PARAMETERS) {
  _Static_assert(MEMBER_LOCAL_BYTES <= LOCAL_BYTES, "a member needs too much local memory");
  // Any store might change the table, as far as the compiler knows.
  __global uchar* own_buffers[BUFFER_COUNT];
  ulong own_numbers[NUMBER_COUNT];
  UNROLL for (int i = 0; i < BUFFER_COUNT; ++i) own_buffers[i] = buffers[record[AT_OPERANDS + i]];
  UNROLL for (int i = 0; i < NUMBER_COUNT; ++i) own_numbers[i] =
      record[AT_OPERANDS + BUFFER_COUNT + i];
  const uint first = record[AT_GROUPS] * part / record[AT_PARTS];
  const uint end = record[AT_GROUPS] * (part + 1) / record[AT_PARTS];
  for (size_t item = (size_t)first * GROUP_SIZE; item < (size_t)end * GROUP_SIZE; ++item) {
    const Place chain_place = {item, memory};
    CALL_MEMBER;
  }
}
