package org.onnxcl;

import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;

/** How to load a model. Values are checked when it loads, and later changes do not affect it. */
public final class Options {
  public enum Precision {
    FP32,
    TF32,
    /** Stores halves and sums in float. */
    FP16,
    /** As FP16, and multiplies in half where the device can. */
    FP16_FAST
  }

  /** Of the GPU's work, against that of the screen and of other apps. A driver may ignore it. */
  public enum Priority {
    LOW,
    NORMAL,
    HIGH
  }

  public enum LogLevel {
    PROGRESS,
    INFO,
    WARNING
  }

  /** May be called from several threads at once. What it throws is ignored. */
  public interface Logger {
    void log(LogLevel level, String message);
  }

  /** Supplies the weights files that a model names. */
  public interface ExternalData {
    /**
     * Returns the whole file. A direct buffer is read in place and must not change; another is
     * copied. {@code location} comes from the model, so check it before using it as a path.
     */
    ByteBuffer read(String location) throws IOException;
  }

  private final List<String> settings = new ArrayList<>();
  private Logger logger = Options::logWarning;
  private Device device;
  private ExternalData externalData;

  public Options() {}

  public Options(Options other) {
    settings.addAll(other.settings);
    logger = other.logger;
    device = other.device;
    externalData = other.externalData;
  }

  /** Any key of the C API's {@code onnxcl_options_set}. */
  public Options set(String key, String value) {
    Objects.requireNonNull(value, "value");
    settings.add(Objects.requireNonNull(key, "key"));
    settings.add(value);
    return this;
  }

  /** "gpu", "cpu", an index, part of a name, or "reference". Default: a GPU, else a CPU device. */
  public Options device(String selector) {
    return set("device", selector);
  }

  /** Loads models on an open device, whose own options then decide the cache, slices and logger. */
  public Options onDevice(Device open) {
    device = open;
    return this;
  }

  /** Without OpenCL, runs on the very slow host reference instead of throwing NO_DEVICE. */
  public Options fallBackToReference() {
    return set("fallback", "reference");
  }

  /** Cuts long launches so that the screen can be drawn. 0 cuts none; phones have a default. */
  public Options sliceMilliseconds(double length) {
    return set("slice_ms", Double.toString(length));
  }

  public Options priority(Priority priority) {
    return set("priority", priority.name().toLowerCase(Locale.ROOT));
  }

  public Options precision(Precision precision) {
    return set("precision", precision.name().toLowerCase(Locale.ROOT).replace('_', '-'));
  }

  /** The precision and float32 nodes that {@code onnx-run compare --fix} found. */
  public Options precisionFile(File file) {
    return set("precision_file", file.getPath());
  }

  /** Keeps compiled kernels. On Android pass {@code getCodeCacheDir()}, or each start compiles. */
  public Options cacheDir(File folder) {
    return set("cache_dir", folder.getPath());
  }

  public Options tuningFile(File file) {
    return set("tuning_file", file.getPath());
  }

  /** Launches between flushes. A small number lets the screen be drawn during a long model. */
  public Options flushInterval(int launches) {
    return set("flush_interval", Integer.toString(launches));
  }

  /** Of this output, [batch, positions, classes], only the last position is computed. */
  public Options lastPosition(String output) {
    return set("last_position", output);
  }

  /** With {@link #lastPosition}: only the k highest values, and an output NAME_indices. */
  public Options topK(int k) {
    return set("top_k", Integer.toString(k));
  }

  /** By default warnings go to java.util.logging, and so to logcat. Null drops them. */
  public Options logger(Logger logger) {
    this.logger = logger;
    return this;
  }

  public Options externalData(ExternalData externalData) {
    this.externalData = externalData;
    return this;
  }

  /** Null unless one was set. */
  public ExternalData getExternalData() {
    return externalData;
  }

  byte[][] encodeSettings() {
    return Native.encode(settings);
  }

  Callbacks newCallbacks() {
    return new Callbacks(logger, externalData, null);
  }

  /** Null unless one was set. */
  Device getDevice() {
    return device;
  }

  private static void logWarning(LogLevel level, String message) {
    if (level == LogLevel.WARNING) {
      java.util.logging.Logger.getLogger("onnxcl").warning(message);
    }
  }
}
