package org.onnxcl;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/** What native code calls for a model, a device or one long call, for as long as that lasts. */
final class Callbacks {
  private final Options.Logger logger;
  private final Options.ExternalData externalData;
  private final Progress progress;
  // Native code reads these in place.
  private final List<ByteBuffer> kept = new ArrayList<>();
  private volatile Throwable failure;

  Callbacks(Options.Logger logger, Options.ExternalData externalData, Progress progress) {
    this.progress = progress;
    this.logger = logger;
    this.externalData = externalData;
  }

  boolean readsExternal() {
    return externalData != null;
  }

  /** If the call fails because a callback threw, that becomes the cause. */
  <T> T during(Supplier<T> call) {
    try {
      return call.get();
    } catch (OnnxclException error) {
      error.initCause(failure);
      throw error;
    }
  }

  /** The remaining bytes as a direct buffer that lives as long as the model. */
  ByteBuffer keep(ByteBuffer bytes) {
    ByteBuffer direct = bytes.slice();
    if (!bytes.isDirect()) {
      direct = ByteBuffer.allocateDirect(bytes.remaining()).put(direct);
    }
    kept.add(direct);
    return direct;
  }

  void log(int level, byte[] message) {
    if (logger != null) {
      logger.log(Options.LogLevel.values()[level], Native.decode(message));
    }
  }

  boolean proceeds(long done, long total) {
    try {
      return progress == null || progress.proceeds(done, total);
    } catch (RuntimeException error) {
      failure = error;
      return false;
    }
  }

  ByteBuffer readExternal(byte[] location) throws IOException {
    try {
      return keep(externalData.read(Native.decode(location)));
    } catch (IOException | RuntimeException | OutOfMemoryError error) {
      failure = error;
      throw error;
    }
  }
}
