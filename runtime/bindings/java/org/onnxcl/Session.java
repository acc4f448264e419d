package org.onnxcl;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * A queue and working memory for a model. Runs of one session take turns; use one for each thread
 * to run at once. The first run with a new class of shapes compiles, so keep runs off the UI thread.
 */
public final class Session implements AutoCloseable {
  private final NativeHandle handle;
  private final List<ValueInfo> declaredInputs;
  private final int outputCount;

  Session(long address, List<ValueInfo> declaredInputs, int outputCount) {
    handle = new NativeHandle(address, "session", Native::releaseSession);
    this.declaredInputs = declaredInputs;
    this.outputCount = outputCount;
  }

  /** Inputs and outputs are in the model's order. */
  public List<Tensor> run(Tensor... inputs) {
    return execute(0, Arrays.asList(inputs), outputCount, null);
  }

  /** Takes the inputs by name. */
  public List<Tensor> run(Map<String, Tensor> inputs) {
    return execute(0, inOrder(declaredInputs, inputs), outputCount, null);
  }

  /**
   * Takes the inputs and gives the outputs that are not state, in the model's order. Given all the
   * model's inputs, the state goes on from those. A run that throws leaves the state as it was.
   */
  public List<Tensor> run(State state, Tensor... inputs) {
    long address = state.handle.acquire();
    try {
      return execute(address, Arrays.asList(inputs), outputCount - state.getPairs().size(), null);
    } finally {
      state.handle.release();
    }
  }

  /** Takes the inputs by name. */
  public List<Tensor> run(State state, Map<String, Tensor> inputs) {
    List<ValueInfo> wanted = new ArrayList<>(declaredInputs);
    if (inputs.size() != wanted.size()) {
      wanted.removeIf(input -> state.getPairs().containsKey(input.getName()));
    }
    return run(state, inOrder(wanted, inputs).toArray(new Tensor[0]));
  }

  /** Writes to the caller's tensors, which must have the outputs' types and shapes. */
  public void runInto(List<Tensor> inputs, List<Tensor> outputs) {
    if (outputs.size() != outputCount) {
      throw new IllegalArgumentException(
          "The model gives " + outputCount + " outputs, not " + outputs.size());
    }
    execute(0, inputs, outputCount, outputs);
  }

  /** From any thread: makes the run in progress, if any, throw with the status CANCELLED. */
  public void cancel() {
    handle.ifInUse(Native::cancel);
  }

  /** Safe to repeat, and to call from any thread. A run in progress finishes first. */
  @Override
  public void close() {
    handle.close();
  }

  private static List<Tensor> inOrder(List<ValueInfo> wanted, Map<String, Tensor> inputs) {
    List<Tensor> ordered = new ArrayList<>();
    for (ValueInfo input : wanted) {
      if (inputs.containsKey(input.getName())) {
        ordered.add(inputs.get(input.getName()));
      }
    }
    if (ordered.size() != wanted.size() || ordered.size() != inputs.size()) {
      throw new IllegalArgumentException("The model takes " + wanted + ", not " + inputs.keySet());
    }
    return ordered;
  }

  private synchronized List<Tensor> execute(
      long state, List<Tensor> inputs, int count, List<Tensor> destinations) {
    long session = handle.acquire();
    try {
      long outputs = runNative(session, state, inputs);
      try {
        return read(session, outputs, count, destinations);
      } finally {
        Native.releaseOutputs(outputs);
      }
    } finally {
      handle.release();
    }
  }

  private static long runNative(long session, long state, List<Tensor> inputs) {
    int[] types = new int[inputs.size()];
    long[][] shapes = new long[types.length][];
    ByteBuffer[] buffers = new ByteBuffer[types.length];
    for (int i = 0; i < types.length; i++) {
      Tensor input = inputs.get(i);
      types[i] = input.getType().number;
      shapes[i] = input.getShape();
      buffers[i] = input.getBuffer();
    }
    return Native.run(session, state, types, shapes, buffers);
  }

  private static List<Tensor> read(
      long session, long outputs, int count, List<Tensor> destinations) {
    List<Tensor> results = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      DataType type = DataType.of(Native.outputType(outputs, i));
      long[] shape = Native.outputShape(outputs, i);
      Tensor result = destinations == null ? Tensor.allocate(type, shape) : destinations.get(i);
      if (result.getType() != type || !Arrays.equals(result.getShape(), shape)) {
        throw new IllegalArgumentException(
            "Output " + i + " is " + Tensor.describe(type, shape) + ", not " + result);
      }
      if (result.getBuffer().isReadOnly()) {
        throw new IllegalArgumentException("The tensor for output " + i + " is read-only");
      }
      Native.readOutput(session, outputs, i, result.getBuffer());
      results.add(result);
    }
    return results;
  }
}
