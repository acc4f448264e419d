package org.onnxcl;

import java.util.Arrays;

/** An input or output as the model declares it. */
public final class ValueInfo {
  private final String name;
  private final DataType type;
  private final long[] shape;

  ValueInfo(String name, DataType type, long[] shape) {
    this.name = name;
    this.type = type;
    this.shape = shape;
  }

  public String getName() {
    return name;
  }

  public DataType getType() {
    return type;
  }

  /** Has -1 for a size that is chosen at run time. Null if not even the rank is declared. */
  public long[] getShape() {
    return shape == null ? null : shape.clone();
  }

  @Override
  public String toString() {
    return name + ": " + type + " " + Arrays.toString(shape);
  }
}
