package org.onnxcl;

import java.nio.charset.StandardCharsets;

/** A failure of the runtime. */
public final class OnnxclException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** In the order of the C API's statuses. */
  public enum Status {
    INVALID_ARGUMENT,
    INVALID_MODEL,
    UNSUPPORTED,
    LIMIT_EXCEEDED,
    /** This machine offers no OpenCL, which is normal on some phones. */
    NO_DEVICE,
    DEVICE_ERROR,
    CANCELLED,
    INTERNAL_ERROR
  }

  private final Status status;

  OnnxclException(int code, byte[] message) {
    super(new String(message, StandardCharsets.UTF_8));
    Status[] all = Status.values();
    status = code >= 1 && code <= all.length ? all[code - 1] : Status.INTERNAL_ERROR;
  }

  public Status getStatus() {
    return status;
  }
}
