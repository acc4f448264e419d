// Casts between floats and vectors of 8-bit integers, which truncate and saturate.

#define from_char4 convert_float4
#define from_char8 convert_float8
#define from_uchar4 convert_float4
#define from_uchar8 convert_float8
#define to_char4 convert_char4_sat
#define to_char8 convert_char8_sat
#define to_uchar4 convert_uchar4_sat
#define to_uchar8 convert_uchar8_sat
