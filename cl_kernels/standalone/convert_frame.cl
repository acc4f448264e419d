// A camera frame becomes a model's input. A work-item makes one pixel of the tensor's image.
//
//   stored frame           upright frame            tensor
//   +-----------+          +---------+              +-----------+
//   |   +---+   |  turn    | o--> u  |    zoom      |  padding  |
//   |   o---+   |  ---->   | |source |    ---->     |[ target  ]|
//   +-----------+          | v       |              |  padding  |
//                          +---------+              +-----------+
//
// a, b, c     R, G and B, or Y, U and V; each with its (offset, row stride, pixel stride, shift)
// source      the stored pixel `o`, and the source's upright width and height
// turn        the step between stored pixels for a step in u, then in v
// target      left, top, width, height
// image       width, height, channels, ONNX element type
// walk        elements between pixels and between channels; samples for a pixel along u and v
// zoom        source pixels for a target pixel along u and v; the least of a; the padding's level
// to_0..to_2  each channel's level from (a, b, c, 1), which `gain` and `bias` then normalise

#define SAMPLE(plane, at, p) plane[at.x + (p.y >> at.w) * at.y + (p.x >> at.w) * at.z]

__kernel void convert_frame(__global uchar* out, __global const uchar* a, __global const uchar* b,
                            __global const uchar* c, int4 a_at, int4 b_at, int4 c_at, int4 source,
                            int4 turn, int4 target, int4 image, int4 walk, float4 zoom, float4 to_0,
                            float4 to_1, float4 to_2, float4 gain, float4 bias) {
  const int2 pixel = (int2)((int)get_global_id(0), (int)get_global_id(1));
  if (pixel.x >= image.x) return;
  const int2 within = pixel - target.xy;
  float4 color = (float4)(zoom.w);
  if (within.x >= 0 && within.y >= 0 && within.x < target.z && within.y < target.w) {
    const int2 last = source.zw - 1;
    const float2 share = 1.0f / convert_float2(walk.zw);
    color = (float4)(0.0f);
    for (int i = 0; i < walk.z * walk.w; ++i) {
      const float2 part = (convert_float2((int2)(i % walk.z, i / walk.z)) + 0.5f) * share;
      const float2 at = clamp((convert_float2(within) + part) * zoom.xy - 0.5f, (float2)(0.0f),
                              convert_float2(last));
      const int2 first = convert_int2(at);
      const float2 fraction = at - convert_float2(first);
      // Colours are clipped before they are mixed, as if the whole frame were converted first.
      for (int corner = 0; corner < 4; ++corner) {
        const int2 step = (int2)(corner & 1, corner >> 1);
        const int2 uv = min(first + step, last);
        const int2 p = source.xy + uv.x * turn.xy + uv.y * turn.zw;
        const float4 stored = (float4)(fmax((float)SAMPLE(a, a_at, p), zoom.z),
                                       (float)SAMPLE(b, b_at, p), (float)SAMPLE(c, c_at, p), 1.0f);
        const float4 levels =
            (float4)(dot(to_0, stored), dot(to_1, stored), dot(to_2, stored), 0.0f);
        const float2 weight = fabs(convert_float2(1 - step) - fraction) * share;
        color += weight.x * weight.y * clamp(levels, 0.0f, 255.0f);
      }
    }
  }
  if (image.z == 1) color.x = dot(color, (float4)(0.299f, 0.587f, 0.114f, 0.0f));
  color = color * gain + bias;

  enum { FLOAT32 = 1, UINT8 = 2, INT8 = 3 };
  for (int i = 0; i < image.z; ++i, color = color.yzwx) {
    const int at = (pixel.y * image.x + pixel.x) * walk.x + i * walk.y;
    if (image.w == FLOAT32) {
      ((__global float*)out)[at] = color.x;
    } else if (image.w == UINT8) {
      out[at] = convert_uchar_sat_rte(color.x);
    } else if (image.w == INT8) {
      out[at] = as_uchar(convert_char_sat_rte(color.x));
    } else {
      vstore_half_rte(color.x, at, (__global half*)out);
    }
  }
}
