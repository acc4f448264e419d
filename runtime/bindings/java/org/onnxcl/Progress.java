package org.onnxcl;

/** Hears how far a long call is, perhaps on another thread. */
public interface Progress {
  /** Returning false, or throwing, makes the call throw with the status CANCELLED. */
  boolean proceeds(long done, long total);
}
