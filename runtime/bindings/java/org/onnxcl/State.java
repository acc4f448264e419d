package org.onnxcl;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Outputs that are the next run's inputs, such as a key-value cache, kept on the device. It starts
 * from zeros, and from caches without entries. Any session of its model can run with it.
 */
public final class State implements AutoCloseable {
  final NativeHandle handle;
  private final Map<String, String> pairs;

  State(long address, List<ValueInfo> inputs, List<ValueInfo> outputs) {
    this(address, namesOf(Native.statePairs(address), inputs, outputs));
  }

  private State(long address, Map<String, String> pairs) {
    handle = new NativeHandle(address, "state", Native::releaseState);
    this.pairs = pairs;
  }

  /** The name of each input, with that of the output which replaces it. */
  public Map<String, String> getPairs() {
    return pairs;
  }

  /** The entries in the longest cache; 0 if there is none. */
  public long getLength() {
    return handle.call(Native::stateLength);
  }

  public void reset() {
    handle.run(Native::resetState);
  }

  /** Keeps the first entries of each cache. Recurrent state cannot be truncated. */
  public void truncate(long length) {
    handle.run(address -> Native.truncateState(address, length));
  }

  /** Moves no data until the two go different ways. */
  public State copy() {
    return new State(handle.call(Native::copyState), pairs);
  }

  /** Safe to repeat, and to call from any thread. A run in progress finishes first. */
  @Override
  public void close() {
    handle.close();
  }

  private static Map<String, String> namesOf(
      long[] positions, List<ValueInfo> inputs, List<ValueInfo> outputs) {
    Map<String, String> names = new LinkedHashMap<>();
    for (int i = 0; i < positions.length; i += 2) {
      names.put(
          inputs.get((int) positions[i]).getName(), outputs.get((int) positions[i + 1]).getName());
    }
    return Collections.unmodifiableMap(names);
  }
}
