package org.onnxcl;

import java.util.ArrayList;
import java.util.List;

/** The native forms of values and handles, for the length of one call. */
final class Borrowed implements AutoCloseable {
  private final List<Runnable> returns = new ArrayList<>();

  long handle(NativeHandle handle) {
    long address = handle.acquire();
    returns.add(handle::release);
    return address;
  }

  /** 0 for null. */
  long state(State state) {
    return state == null ? 0 : handle(state.handle);
  }

  long value(Value value) {
    if (value instanceof DeviceTensor) {
      return handle(((DeviceTensor) value).handle);
    }
    long address =
        Native.wrapTensor(value.getType().number, value.getShape(), ((Tensor) value).getBuffer());
    returns.add(() -> Native.releaseTensor(address));
    return address;
  }

  long[] values(List<? extends Value> values) {
    return values.stream().mapToLong(this::value).toArray();
  }

  /** With 0 for each null. */
  long[] someValues(List<? extends Value> values) {
    return values.stream().mapToLong(value -> value == null ? 0 : value(value)).toArray();
  }

  @Override
  public void close() {
    returns.forEach(Runnable::run);
  }
}
