// Joins the spans of attention/split.cl, on devices whose work-groups cannot see each other's work.
//
// Defines:   those of include/attention/splits.cl

#include "include/attention/splits.cl"

KERNEL {
  BIND_ARGUMENTS;
  Share share;
  find_share(ARGUMENTS, &share, get_group_id(0), 0);
  if (share.used_splits > 1) combine_splits(ARGUMENTS, &share);
}
