package org.onnxcl;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.LongFunction;

/**
 * A model on an OpenCL device, which threads may share. Loading takes time, so keep it off the UI
 * thread. Failures throw {@link OnnxclException}.
 */
public final class Model implements AutoCloseable {
  private interface Loader {
    long load(byte[][] settings, long device, Callbacks callbacks, boolean readsExternal);
  }

  private final NativeHandle handle;
  private final String deviceName;
  private final Metadata metadata;
  private final List<ValueInfo> inputs;
  private final List<ValueInfo> outputs;

  private Model(long address) {
    handle = new NativeHandle(address, "model", Native::releaseModel);
    try (Device device = getDevice()) {
      deviceName = device.getInfo().name;
    }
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
        (settings, device, callbacks, external) ->
            Native.loadFile(path, settings, device, callbacks, external));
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
        (settings, device, callbacks, external) ->
            Native.loadBuffer(callbacks.keep(bytes), settings, device, callbacks, external));
  }

  /** Maps part of an open file, which may be closed afterwards. */
  public static Model loadDescriptor(int fd, long offset, long length, Options options) {
    return load(
        options,
        (settings, device, callbacks, external) ->
            Native.loadDescriptor(fd, offset, length, settings, device, callbacks, external));
  }

  public String getDeviceName() {
    return deviceName;
  }

  /** A new reference, to be closed, that keeps the model loaded. */
  public Device getDevice() {
    return new Device(handle.call(Native::modelDevice));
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
    return new Session(handle.call(model -> Native.createSession(model, 0)), this, null);
  }

  /** One that can enqueue. The model must have been loaded on the queue's device. */
  public Session newSession(Queue queue) {
    long address = handle.call(model -> queue.handle.call(own -> Native.createSession(model, own)));
    return new Session(address, this, queue);
  }

  /** Finds the inputs and outputs that are state by their usual names. */
  public State newState() {
    return newState(Collections.emptyMap());
  }

  /** Maps the name of each input that is state to that of the output which replaces it. */
  public State newState(Map<String, String> pairs) {
    List<String> names = new ArrayList<>();
    pairs.forEach((input, output) -> Collections.addAll(names, input, output));
    return new State(
        handle.call(model -> Native.createState(model, Native.encode(names))), inputs, outputs);
  }

  /** Safe to repeat, and to call from any thread. */
  @Override
  public void close() {
    handle.close();
  }

  private static Model load(Options options, Loader loader) {
    Callbacks callbacks = options.newCallbacks();
    LongFunction<Model> load =
        device ->
            new Model(
                loader.load(
                    options.encodeSettings(), device, callbacks, callbacks.readsExternal()));
    Device open = options.getDevice();
    return callbacks.during(() -> open == null ? load.apply(0) : open.handle.call(load));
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
