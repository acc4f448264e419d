// Packed integers, and floats other than half, one element at a time. The format arguments are
// those of NarrowFormat.

INLINE uchar load_packed(__global const uchar* bytes, int index, int bits) {
  const int per_byte = 8 / bits;
  return bytes[index / per_byte] >> (index % per_byte * bits) & ((1 << bits) - 1);
}

// Other work-items own the neighbouring bits, hence the atomics.
INLINE void store_packed(__global uchar* bytes, int index, int bits, uint code) {
  const int per_word = 32 / bits;
  volatile __global uint* word = (volatile __global uint*)bytes + index / per_word;
  const int shift = index % per_word * bits;
  const uint mask = ((1u << bits) - 1) << shift;
  atomic_and(word, ~mask);
  atomic_or(word, code << shift & mask);
}

INLINE char extend_sign(uchar code, int bits) {
  const int sign = 1 << (bits - 1);
  return (code ^ sign) - sign;
}

INLINE float decode_narrow(uint code, int bits, int mantissa_bits, int bias, uint largest, uint nan,
                           uint overflow) {
  if (bits == 16) return as_float(code << 16);
  const uint sign = 1u << (bits - 1);
  const uint magnitude = code & (sign - 1);
  if (code == sign && overflow == sign) return NAN;
  const int exponent = max((int)(magnitude >> mantissa_bits), 1);
  const float step = as_float((exponent - bias - mantissa_bits + 127) << 23);
  float value = (magnitude - ((exponent - 1) << mantissa_bits)) * step;
  if (magnitude > largest) value = magnitude == overflow && magnitude != nan ? INFINITY : NAN;
  return code & sign ? -value : value;
}

INLINE uint encode_narrow(float value, int bits, int mantissa_bits, int bias, uint largest,
                          uint nan, uint overflow) {
  const uint raw = as_uint(value);
  if (isnan(value)) return nan;
  if (bits == 16) return (raw + 0x7fff + (raw >> 16 & 1)) >> 16;
  const uint sign_bit = 1u << (bits - 1);
  const uint sign = raw >> 31 ? sign_bit : 0;
  const int exponent = max((int)(raw >> 23 & 255) - 127 + bias, 1);
  if (exponent > (int)(largest >> mantissa_bits)) return sign | overflow;
  const float per_step = as_float((bias + mantissa_bits - exponent + 127) << 23);
  const uint magnitude = ((exponent - 1) << mantissa_bits) + (uint)rint(fabs(value) * per_step);
  if (magnitude > largest) return sign | overflow;
  return magnitude == 0 && overflow == sign_bit ? 0 : sign | magnitude;
}

INLINE float decode_exponent(uint code) {
  return code == 255 ? NAN : as_float(code == 0 ? 1u << 22 : code << 23);
}
INLINE uint encode_exponent(float value) { return as_uint(value) >> 23 & 255; }
