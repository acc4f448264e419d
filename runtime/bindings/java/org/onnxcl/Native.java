package org.onnxcl;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** The JNI layer. Text crosses it as UTF-8 bytes, and buffers are direct and used whole. */
final class Native {
  // Flags of a run.
  static final int KEEPS_ON_DEVICE = 1;
  static final int ONLY_ENQUEUES = 2;
  static final int REPORTS = 4;

  static {
    System.loadLibrary("onnxcl");
  }

  private Native() {}

  static byte[] encode(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static byte[][] encode(List<String> texts) {
    return texts.stream().map(Native::encode).toArray(byte[][]::new);
  }

  static String decode(byte[] utf8) {
    return new String(utf8, StandardCharsets.UTF_8);
  }

  static native byte[] version();

  static native byte[][] listDevices();

  static native long openDevice(byte[][] settings, Callbacks callbacks);

  static native void releaseDevice(long device);

  static native byte[][] deviceTexts(long device);

  static native void writeReport(long device, byte[] path, byte[] filter, Callbacks callbacks);

  /** In these three, a device of 0 opens one. */
  static native long loadFile(
      byte[] path, byte[][] settings, long device, Callbacks callbacks, boolean readsExternal);

  static native long loadDescriptor(
      int fd,
      long offset,
      long size,
      byte[][] settings,
      long device,
      Callbacks callbacks,
      boolean readsExternal);

  static native long loadBuffer(
      ByteBuffer bytes, byte[][] settings, long device, Callbacks callbacks, boolean readsExternal);

  static native int openFile(byte[] path);

  static native void closeFile(int fd);

  static native void releaseModel(long model);

  static native long modelDevice(long model);

  static native byte[][] metadataTexts(long model);

  static native long modelVersion(long model);

  static native int valueCount(long model, boolean isOutput);

  static native byte[] valueName(long model, boolean isOutput, int index);

  static native int valueType(long model, boolean isOutput, int index);

  static native long[] valueShape(long model, boolean isOutput, int index);

  /** A queue of 0 is none. */
  static native long createSession(long model, long queue);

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

  /** A state or a destination of 0 is none. Gives the tensors of the outputs that are not state. */
  static native long[] run(long session, long state, long[] inputs, long[] destinations, int flags);

  static native long[] runStatistics(long session);

  static native long[] prepare(
      long session,
      long state,
      byte[][] dims,
      long[] examples,
      double tuneSeconds,
      boolean keepsOnDevice,
      boolean frames,
      Callbacks callbacks);

  static native long toDevice(long session, long tensor);

  static native void read(long session, long tensor, ByteBuffer destination);

  static native long wrapTensor(int type, long[] shape, ByteBuffer bytes);

  static native long createShared(long device, int type, long[] shape);

  static native int tensorType(long tensor);

  static native long[] tensorShape(long tensor);

  /** Null unless the host can see the elements now. */
  static native ByteBuffer tensorBuffer(long tensor);

  static native void releaseTensor(long tensor);

  static native long createQueue(long device);

  static native void releaseQueue(long queue);

  static native long convert(
      long queue, int[] frame, long[] planes, Object hardwareBuffer, int[] to, float[] levels);

  static native long[] place(int[] frame, int[] conversion);

  static native void enqueueRead(long queue, long tensor, ByteBuffer destination);

  static native void await(long queue);

  static native long[] queueStatistics(long queue);
}
