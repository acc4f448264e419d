package org.onnxcl;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * A model on an OpenCL device, which threads may share. Loading takes time, so keep it off the UI
 * thread. Failures throw {@link OnnxclException}.
 */
public final class Model implements AutoCloseable {
  private interface Loader {
    long load(byte[][] settings, Callbacks callbacks, boolean readsExternal);
  }

  private final NativeHandle handle;
  private final String deviceName;
  private final Metadata metadata;
  private final List<ValueInfo> inputs;
  private final List<ValueInfo> outputs;

  private Model(long address) {
    handle = new NativeHandle(address, "model", Native::releaseModel);
    deviceName = Native.decode(Native.deviceName(address));
    metadata = new Metadata(Native.metadataTexts(address), Native.modelVersion(address));
    inputs = declared(address, false);
    outputs = declared(address, true);
  }

  public static Model load(File file) {
    return load(file, new Options());
  }

  /** Maps the file, and any external weights from beside it. */
  public static Model load(File file, Options options) {
    byte[] path = Native.encode(file.getPath());
    return load(
        options,
        (settings, callbacks, external) -> Native.loadFile(path, settings, callbacks, external));
  }

  /** Maps part of a file. A length of -1 means the rest. */
  public static Model load(File file, long offset, long length, Options options) {
    int fd = Native.openFile(Native.encode(file.getPath()));
    try {
      return loadDescriptor(fd, offset, length, options);
    } finally {
      Native.closeFile(fd);
    }
  }

  /** Uses the remaining bytes. A direct buffer is read in place and must not change. */
  public static Model load(ByteBuffer bytes, Options options) {
    return load(
        options,
        (settings, callbacks, external) ->
            Native.loadBuffer(callbacks.keep(bytes), settings, callbacks, external));
  }

  /** Maps part of an open file, which may be closed afterwards. */
  public static Model loadDescriptor(int fd, long offset, long length, Options options) {
    return load(
        options,
        (settings, callbacks, external) ->
            Native.loadDescriptor(fd, offset, length, settings, callbacks, external));
  }

  public String getDeviceName() {
    return deviceName;
  }

  public Metadata getMetadata() {
    return metadata;
  }

  /** In the order that {@link Session#run} takes them. */
  public List<ValueInfo> getInputs() {
    return inputs;
  }

  public List<ValueInfo> getOutputs() {
    return outputs;
  }

  /** Sessions share the weights, and stay usable after the model is closed. */
  public Session newSession() {
    long address = handle.acquire();
    try {
      return new Session(Native.createSession(address), inputs, outputs.size());
    } finally {
      handle.release();
    }
  }

  /** Finds the inputs and outputs that are state by their usual names. */
  public State newState() {
    return newState(Collections.emptyMap());
  }

  /** Maps the name of each input that is state to that of the output which replaces it. */
  public State newState(Map<String, String> pairs) {
    List<byte[]> names = new ArrayList<>();
    for (Map.Entry<String, String> pair : pairs.entrySet()) {
      names.add(Native.encode(pair.getKey()));
      names.add(Native.encode(pair.getValue()));
    }
    long address = handle.acquire();
    try {
      return new State(Native.createState(address, names.toArray(new byte[0][])), inputs, outputs);
    } finally {
      handle.release();
    }
  }

  /** Safe to repeat, and to call from any thread. */
  @Override
  public void close() {
    handle.close();
  }

  private static Model load(Options options, Loader loader) {
    Callbacks callbacks = options.newCallbacks();
    try {
      return new Model(loader.load(options.encodeSettings(), callbacks, callbacks.readsExternal()));
    } catch (OnnxclException error) {
      error.initCause(callbacks.failure());
      throw error;
    }
  }

  private static List<ValueInfo> declared(long address, boolean isOutput) {
    List<ValueInfo> values = new ArrayList<>();
    for (int i = 0; i < Native.valueCount(address, isOutput); i++) {
      values.add(
          new ValueInfo(
              Native.decode(Native.valueName(address, isOutput, i)),
              DataType.of(Native.valueType(address, isOutput, i)),
              Native.valueShape(address, isOutput, i)));
    }
    return Collections.unmodifiableList(values);
  }
}
