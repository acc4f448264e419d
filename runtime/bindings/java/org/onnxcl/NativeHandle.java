package org.onnxcl;

import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/** A native object that is freed once it is closed and no call is using it. */
final class NativeHandle {
  private final long address;
  private final String description;
  private final LongConsumer free;
  private int users;
  private boolean closed;

  NativeHandle(long address, String description, LongConsumer free) {
    this.address = address;
    this.description = description;
    this.free = free;
  }

  /** Pair each call with {@link #release}. */
  synchronized long acquire() {
    if (closed) {
      throw new IllegalStateException("The " + description + " is closed");
    }
    users++;
    return address;
  }

  synchronized void release() {
    users--;
    freeIfUnused();
  }

  <T> T call(LongFunction<T> function) {
    long open = acquire();
    try {
      return function.apply(open);
    } finally {
      release();
    }
  }

  void run(LongConsumer action) {
    call(
        open -> {
          action.accept(open);
          return null;
        });
  }

  /** Makes a brief call, if another call is in progress. */
  synchronized void ifInUse(LongConsumer call) {
    if (users > 0) {
      call.accept(address);
    }
  }

  synchronized void close() {
    if (!closed) {
      closed = true;
      freeIfUnused();
    }
  }

  private void freeIfUnused() {
    if (closed && users == 0) {
      free.accept(address);
    }
  }
}
