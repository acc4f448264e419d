package org.onnxcl;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;

/**
 * A camera frame or picture, for {@link Queue#convert}. Its memory is read in place: the remaining
 * bytes of direct buffers. Strides are in bytes, and 0 leaves no gaps.
 */
public final class Frame {
  /** These are in the C API's order. NV12 and NV21 have their chroma after the rows of luma. */
  public enum Format {
    RGBA,
    NV12,
    NV21,
    /** Y, U and V, as I420. */
    YUV420
  }

  /** Video has Y from 16 to 235. Android's cameras and JPEG are BT601_FULL. */
  public enum ColorSpace {
    BT601,
    BT601_FULL,
    BT709,
    BT709_FULL
  }

  final List<Value> planes;
  Object hardwareBuffer;
  private final Format format;
  private final int width;
  private final int height;
  private final int rowStride;
  private int chromaRowStride;
  private int chromaPixelStride;
  private ColorSpace colorSpace = ColorSpace.BT601;
  private int rotation;
  private boolean mirror;

  private Frame(Format format, int width, int height, int rowStride, Value... planes) {
    this.format = format;
    this.width = width;
    this.height = height;
    this.rowStride = rowStride;
    this.planes = Arrays.asList(planes);
  }

  /** All planes in one buffer. */
  public static Frame of(Format format, int width, int height, ByteBuffer bytes, int rowStride) {
    return of(format, width, height, asTensor(bytes), rowStride);
  }

  /** All planes in the bytes of a tensor, such as a shared one. */
  public static Frame of(Format format, int width, int height, Value bytes, int rowStride) {
    return new Frame(format, width, height, rowStride, bytes);
  }

  /** Three planes, as Android's YUV_420_888 has them. */
  public static Frame ofPlanes(
      int width,
      int height,
      ByteBuffer y,
      int rowStride,
      ByteBuffer u,
      ByteBuffer v,
      int chromaRowStride,
      int chromaPixelStride) {
    Frame frame =
        new Frame(Format.YUV420, width, height, rowStride, asTensor(y), asTensor(u), asTensor(v));
    frame.chromaRowStride = chromaRowStride;
    frame.chromaPixelStride = chromaPixelStride;
    return frame;
  }

  /** For org.onnxcl.android.Frames, which has the typed form. */
  public static Frame ofHardwareBuffer(int width, int height, Object buffer) {
    if (!buffer.getClass().getName().equals("android.hardware.HardwareBuffer")) {
      throw new IllegalArgumentException("A " + buffer.getClass() + " is no HardwareBuffer");
    }
    Frame frame = new Frame(Format.YUV420, width, height, 0);
    frame.hardwareBuffer = buffer;
    return frame;
  }

  public Frame colorSpace(ColorSpace space) {
    colorSpace = space;
    return this;
  }

  /** The clockwise degrees that make it upright: a multiple of 90. */
  public Frame rotation(int degrees) {
    rotation = degrees;
    return this;
  }

  /** Left for right, after the rotation, as for a front camera. */
  public Frame mirror(boolean mirrors) {
    mirror = mirrors;
    return this;
  }

  int[] numbers() {
    return new int[] {
      format.ordinal(),
      colorSpace.ordinal(),
      width,
      height,
      rotation,
      mirror ? 1 : 0,
      rowStride,
      chromaRowStride,
      chromaPixelStride
    };
  }

  private static Tensor asTensor(ByteBuffer bytes) {
    return Tensor.wrap(bytes, DataType.UINT8, bytes.remaining());
  }
}
