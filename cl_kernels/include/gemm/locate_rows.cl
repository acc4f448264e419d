// The left operand of a matrix product. A row is TAPS runs of channels: one in a dense matrix, and
// one for each tap of a convolution's window, found by arithmetic or from an offset table.
//
// Defines:   A_STORED, ROWS_FROM, WINDOW_IS_POINT; with DIRECT WINDOW_IS_FIXED, HAS_DEPTH, SIZE_X
//            for each axis X of D, H and W
// Arguments: a, rows; with INDIRECT table; with STRIDED a_image, a_h, a_w, out_h/, out_w/; with
//            DIRECT a_image, a_x, in_x, out_x/, stride_x, dilation_x, pad_x, and size_x/ unless
//            WINDOW_IS_FIXED
// Hooks:     a_batch; with DENSE a_row

#define DENSE 0
#define DIRECT 1
#define INDIRECT 2
// As DENSE, with the strides of three axes of rows as arguments.
#define STRIDED 3
// A dense product that poses as a convolution, to share its program, has no need to in a chain.
#if IN_CHAIN && WINDOW_IS_POINT
#undef ROWS_FROM
#define ROWS_FROM STRIDED
#endif

// Each is an offset and, with DIRECT, a bit for each position along each axis of the window: those
// of a row lie inside the input, and a tap needs its own to. Mesa 25 miscompiles structs here.
typedef int2 Row;
typedef int2 Tap;
#define OFFSET x
#define INSIDE y

#if ROWS_FROM == DIRECT
#if WINDOW_IS_FIXED
#define TAKE_POSITION(position, index, size) \
  const int position = index % size;         \
  index /= size

// Not a function: NVIDIA's compiler would settle on a loop before it knew the size.
#define MARK_INSIDE(bits, shift, first, size, dilation, extent) \
  UNROLL for (int i = 0; i < size; ++i) bits |=                 \
      (uint)((uint)(first + i * dilation) < (uint)extent) << (shift + i)
#else
#define TAKE_POSITION TAKE_DIGIT

// The dilation is 1.
#define MARK_INSIDE(bits, shift, first, size, dilation, extent) \
  bits |= ((1u << clamp(extent - first, 0, size)) - (1u << clamp(-first, 0, size))) << (shift)
#endif

INLINE Row locate_row(PARAMETERS, int m) {
  TAKE_DIGIT(ow, m, out_w);
  TAKE_DIGIT(oh, m, out_h);
  const int w = ow * stride_w - pad_w;
  const int h = oh * stride_h - pad_h;
  Row row = (Row)(h * a_h + w * a_w, 0);
  MARK_INSIDE(row.INSIDE, 0, w, SIZE_W, dilation_w, in_w);
  MARK_INSIDE(row.INSIDE, SIZE_W, h, SIZE_H, dilation_h, in_h);
#if HAS_DEPTH
  TAKE_DIGIT(od, m, out_d);
  const int d = od * stride_d - pad_d;
  row.OFFSET += d * a_d;
  MARK_INSIDE(row.INSIDE, SIZE_W + SIZE_H, d, SIZE_D, dilation_d, in_d);
#endif
  row.OFFSET += m * a_image;
  return row;
}

INLINE Tap locate_tap(PARAMETERS, uint index) {
  TAKE_POSITION(w, index, SIZE_W);
#if HAS_DEPTH
  TAKE_POSITION(h, index, SIZE_H);
#else
  const int h = index;
#endif
  Tap tap = (Tap)(h * (dilation_h * a_h) + w * (dilation_w * a_w), 1u << w | 1u << (SIZE_W + h));
#if HAS_DEPTH
  const int d = index;
  tap.OFFSET += d * (dilation_d * a_d);
  tap.INSIDE |= 1u << (SIZE_W + SIZE_H + d);
#endif
  return tap;
}
#else
INLINE Row locate_row(PARAMETERS, int m) {
#if ROWS_FROM == DENSE
  m = a_row(m);
#elif ROWS_FROM == STRIDED
  TAKE_DIGIT(w, m, out_w);
  TAKE_DIGIT(h, m, out_h);
  m = m * a_image + h * a_h + w * a_w;
#endif
  return (Row)(m, 0);
}

INLINE Tap locate_tap(PARAMETERS, uint index) { return (Tap)(index * rows, 0); }
#endif

// Where a run starts in `a`. False if it lies in the padding, and `offset` is then not to be used.
INLINE bool locate_run(PARAMETERS, Row row, Tap tap, int* offset) {
#if ROWS_FROM == INDIRECT
  *offset = table[tap.OFFSET + row.OFFSET];
  return *offset >= 0;
#else
  *offset = row.OFFSET + tap.OFFSET;
  return (row.INSIDE & tap.INSIDE) == tap.INSIDE;
#endif
}
