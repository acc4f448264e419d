package org.onnxcl;

/** What a model takes: a {@link Tensor} or a {@link DeviceTensor}. Do not implement it. */
public interface Value {
  DataType getType();

  long[] getShape();
}
