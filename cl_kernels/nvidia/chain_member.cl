// intrinsics/chain_member.cl for nvidia/chain.cl.
//
// Defines:   CALL_MEMBER, MEMBER_LOCAL_BYTES, BUFFER_COUNT, AWAITS_INPUTS

#define BUFFER(i) ((__global uchar*)buffers[(uint)record[AT_OPERANDS + (i)]])
#define NUMBER(i) record[AT_OPERANDS + BUFFER_COUNT + (i)]
#define SLOT_BYTES ((MEMBER_LOCAL_BYTES) / 1024 * 1024 + ((MEMBER_LOCAL_BYTES) % 1024 ? 1024 : 0))
// The chain itself has one of the sixteen barriers.
#define MOST_SLOTS 15u

INLINE MEMBER_RESULT run_member(MEMBER_PARAMETERS) {
  _Static_assert(SLOT_BYTES <= LOCAL_BYTES, "a member needs too much local memory");
  const uint slots = min(min((uint)(CHAIN_GROUP_SIZE / GROUP_SIZE), MOST_SLOTS),
                         (uint)(LOCAL_BYTES / (SLOT_BYTES > 0 ? SLOT_BYTES : 1)));
  const uint slot = same_in_warp(item_in_chain() / GROUP_SIZE);
  uint index = part + slot * (uint)record[AT_PARTS];
  const bool is_idle = slot >= slots || index >= (uint)record[AT_GROUPS];
  const bool starts_early = AWAITS_INPUTS && (uint)record[AT_STARTS_EARLY] != 0;
  uint next_ticket = 0;
  if (is_idle || !starts_early) next_ticket = await_inputs(table, record);
  if (is_idle) return next_ticket;
  NO_UNROLL for (bool is_first = true;; is_first = false) {
    const Place chain_place = {
        index,       memory + slot * (uint)SLOT_BYTES, starts_early && is_first, table, record,
        &next_ticket};
    CALL_MEMBER;
    index += slots * (uint)record[AT_PARTS];
    if (index >= (uint)record[AT_GROUPS]) return next_ticket;
    if (SLOT_BYTES > 0) barrier(CLK_LOCAL_MEM_FENCE);
  }
}
