package org.onnxcl;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The JNI layer. Text crosses it as UTF-8 bytes, and buffers are direct and used whole. */
final class Native {
  static {
    System.loadLibrary("onnxcl");
  }

  private Native() {}

  static byte[] encode(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] utf8) {
    return new String(utf8, StandardCharsets.UTF_8);
  }

  static native byte[] version();

  static native long loadFile(
      byte[] path, byte[][] settings, Callbacks callbacks, boolean readsExternal);

  static native long loadDescriptor(
      int fd, long offset, long size, byte[][] settings, Callbacks callbacks, boolean readsExternal);

  static native long loadBuffer(
      ByteBuffer bytes, byte[][] settings, Callbacks callbacks, boolean readsExternal);

  static native int openFile(byte[] path);

  static native void closeFile(int fd);

  static native void releaseModel(long model);

  static native byte[] deviceName(long model);

  static native byte[][] metadataTexts(long model);

  static native long modelVersion(long model);

  static native int valueCount(long model, boolean isOutput);

  static native byte[] valueName(long model, boolean isOutput, int index);

  static native int valueType(long model, boolean isOutput, int index);

  static native long[] valueShape(long model, boolean isOutput, int index);

  static native long createSession(long model);

  static native void releaseSession(long session);

  static native void cancel(long session);

  /** The names alternate inputs and outputs. */
  static native long createState(long model, byte[][] names);

  static native long copyState(long state);

  static native void releaseState(long state);

  /** Alternates the positions of inputs and outputs. */
  static native long[] statePairs(long state);

  static native long stateLength(long state);

  static native void resetState(long state);

  static native void truncateState(long state, long length);

  /** A state of 0 is none. */
  static native long run(long session, long state, int[] types, long[][] shapes, ByteBuffer[] buffers);

  static native int outputType(long outputs, int index);

  static native long[] outputShape(long outputs, int index);

  static native void readOutput(long session, long outputs, int index, ByteBuffer destination);

  static native void releaseOutputs(long outputs);
}
