package org.onnxcl;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A dense row-major array in a direct buffer. It is garbage-collected, and needs no closing. */
public final class Tensor implements Value {
  private final DataType type;
  private final long[] shape;
  private final ByteBuffer buffer;

  private Tensor(DataType type, long[] shape, ByteBuffer buffer) {
    this.type = type;
    this.shape = shape.clone();
    this.buffer = buffer;
  }

  /** Filled with zeros. */
  public static Tensor allocate(DataType type, long... shape) {
    return new Tensor(type, shape, ByteBuffer.allocateDirect(byteSize(type, shape)));
  }

  /** Shares the remaining bytes of a direct buffer in native order, which must fit exactly. */
  public static Tensor wrap(ByteBuffer buffer, DataType type, long... shape) {
    require(buffer.isDirect(), "The buffer is not direct; use ByteBuffer.allocateDirect");
    require(
        type.bits <= Byte.SIZE || buffer.order() == ByteOrder.nativeOrder(),
        "The buffer is not in native order; call order(ByteOrder.nativeOrder()) before filling it");
    int size = byteSize(type, shape);
    require(
        buffer.remaining() == size,
        describe(type, shape) + " has " + size + " bytes, but " + buffer.remaining() + " remain");
    return new Tensor(type, shape, buffer.slice());
  }

  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = allocateFor(values.length, DataType.FLOAT32, shape);
    tensor.getBuffer().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(int[] values, long... shape) {
    Tensor tensor = allocateFor(values.length, DataType.INT32, shape);
    tensor.getBuffer().asIntBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = allocateFor(values.length, DataType.INT64, shape);
    tensor.getBuffer().asLongBuffer().put(values);
    return tensor;
  }

  @Override
  public DataType getType() {
    return type;
  }

  @Override
  public long[] getShape() {
    return shape.clone();
  }

  /** A new view of all the bytes, in native order. */
  public ByteBuffer getBuffer() {
    return buffer.duplicate().order(ByteOrder.nativeOrder());
  }

  public float[] toFloatArray() {
    float[] values = new float[countOf(DataType.FLOAT32)];
    getBuffer().asFloatBuffer().get(values);
    return values;
  }

  public int[] toIntArray() {
    int[] values = new int[countOf(DataType.INT32)];
    getBuffer().asIntBuffer().get(values);
    return values;
  }

  public long[] toLongArray() {
    long[] values = new long[countOf(DataType.INT64)];
    getBuffer().asLongBuffer().get(values);
    return values;
  }

  @Override
  public String toString() {
    return describe(type, shape);
  }

  static String describe(DataType type, long[] shape) {
    return type + " " + Arrays.toString(shape);
  }

  private int countOf(DataType expected) {
    if (type != expected) {
      throw new IllegalStateException("The tensor is " + type + ", not " + expected);
    }
    return buffer.capacity() / (type.bits / Byte.SIZE);
  }

  private static Tensor allocateFor(int count, DataType type, long[] shape) {
    require(
        byteSize(type, shape) == (long) count * type.bits / Byte.SIZE,
        describe(type, shape) + " does not hold " + count + " values");
    return allocate(type, shape);
  }

  private static int byteSize(DataType type, long[] shape) {
    require(type != DataType.STRING, "Only the C API has string tensors");
    // A double cannot overflow, and is exact for every size that fits.
    double bits = type.bits;
    for (long size : shape) {
      require(size >= 0, "A size is negative");
      bits *= size;
    }
    double bytes = Math.ceil(bits / Byte.SIZE);
    require(bytes <= Integer.MAX_VALUE, "The tensor is too large for a ByteBuffer");
    return (int) bytes;
  }

  private static void require(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }
}
