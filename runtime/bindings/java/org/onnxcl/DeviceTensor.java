package org.onnxcl;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * A tensor in a device's memory, which any model on that device takes. Close it to give the memory
 * back; work that is already queued may still use it.
 */
public final class DeviceTensor implements Value, AutoCloseable {
  final NativeHandle handle;
  private final DataType type;
  private final long[] shape;

  DeviceTensor(long address) {
    handle = new NativeHandle(address, "tensor", Native::releaseTensor);
    type = DataType.of(Native.tensorType(address));
    shape = Native.tensorShape(address);
  }

  @Override
  public DataType getType() {
    return type;
  }

  @Override
  public long[] getShape() {
    return shape.clone();
  }

  /**
   * The bytes of a tensor from {@link Device#newSharedTensor}, in place and in native order. Like
   * those of an Android Image, they must not be touched once it is closed or given to a run or a
   * queue. Ask again after the wait.
   */
  public ByteBuffer getBuffer() {
    ByteBuffer bytes = handle.call(Native::tensorBuffer);
    if (bytes == null) {
      throw new IllegalStateException("The tensor is not shared, or a queue is using it");
    }
    return bytes.order(ByteOrder.nativeOrder());
  }

  /** Safe to repeat, and to call from any thread. */
  @Override
  public void close() {
    handle.close();
  }

  @Override
  public String toString() {
    return Tensor.describe(type, shape) + " on the device";
  }
}
