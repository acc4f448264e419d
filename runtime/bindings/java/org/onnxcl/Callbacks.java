package org.onnxcl;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** What native code calls for one model. It holds this object until the model is freed. */
final class Callbacks {
  private final Options.Logger logger;
  private final Options.ExternalData externalData;
  // Native code reads these in place.
  private final List<ByteBuffer> kept = new ArrayList<>();
  private Throwable failure;

  Callbacks(Options.Logger logger, Options.ExternalData externalData) {
    this.logger = logger;
    this.externalData = externalData;
  }

  boolean readsExternal() {
    return externalData != null;
  }

  /** Why external data could not be read, or null. */
  Throwable failure() {
    return failure;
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

  ByteBuffer readExternal(byte[] location) throws IOException {
    try {
      return keep(externalData.read(Native.decode(location)));
    } catch (IOException | RuntimeException | OutOfMemoryError error) {
      failure = error;
      throw error;
    }
  }
}
