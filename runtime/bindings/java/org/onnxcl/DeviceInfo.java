package org.onnxcl;

import java.util.Arrays;

/** What a device says about itself. */
public final class DeviceInfo {
  /** In the order of the C API's types. */
  public enum Type {
    GPU,
    CPU,
    OTHER,
    /** The host, without OpenCL, and very slow. */
    REFERENCE
  }

  static final int TEXTS = 9;

  public final String name;
  public final String vendor;
  public final String platform;
  public final String driverVersion;
  public final String extensions;

  /** For {@link Options#device}. */
  public final int index;

  public final Type type;
  public final long computeUnits;
  public final long globalMemoryBytes;

  DeviceInfo(byte[][] all, int first) {
    String[] texts =
        Arrays.stream(all, first, first + TEXTS).map(Native::decode).toArray(String[]::new);
    name = texts[0];
    vendor = texts[1];
    platform = texts[2];
    driverVersion = texts[3];
    extensions = texts[4];
    index = Integer.parseInt(texts[5]);
    type = Type.values()[Integer.parseInt(texts[6])];
    computeUnits = Long.parseLong(texts[7]);
    globalMemoryBytes = Long.parseLong(texts[8]);
  }

  @Override
  public String toString() {
    return name + " (" + platform + ")";
  }
}
