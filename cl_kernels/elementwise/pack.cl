// Copies a strided tensor of up to six axes into row-major order, padded with zeros. One program
// serves every shape, which matters more than speed for weights that are packed once.
//
// Defines:   T
// Arguments: items; for N from 0 to 5 extentN/, filledN, strideN
// Hooks:     load(offset), store(item)

#define TAKE_AXIS(axis)                     \
  TAKE_DIGIT(at##axis, rest, extent##axis); \
  inside &= at##axis < filled##axis;        \
  offset += at##axis * stride##axis

KERNEL {
  BIND_ARGUMENTS;
  const int item = get_global_id(0);
  if (item >= items) return;
  int rest = item;
  bool inside = true;
  int offset = 0;
  TAKE_AXIS(5);
  TAKE_AXIS(4);
  TAKE_AXIS(3);
  TAKE_AXIS(2);
  TAKE_AXIS(1);
  TAKE_AXIS(0);
  T value = 0;
  if (inside) value = load(offset, 1, 0);
  store(item, value, 1);
}
