package org.onnxcl;

/** Facts about the library. To run something, start with {@link Model}. */
public final class Onnxcl {
  private Onnxcl() {}

  public static String version() {
    return Native.decode(Native.version());
  }
}
