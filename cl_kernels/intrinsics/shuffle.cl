// SUBGROUP_SIZE neighbouring work-items form a subgroup, and shuffle_xor(x, mask) is the float x of
// the one whose number differs by `mask`. Only for include/subgroup.cl.

#define SUBGROUP_SIZE_IS_CONSTANT 0
#define SUBGROUP_SIZE ((int)get_max_sub_group_size())
#define shuffle_xor sub_group_shuffle_xor
