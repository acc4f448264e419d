package org.onnxcl;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Working memory for a model. Runs of one session take turns; use one for each thread to run at
 * once. Sizes that were not prepared compile in their first run, so keep runs off the UI thread.
 * Inputs and outputs are in the model's order.
 */
public final class Session implements AutoCloseable {
  private static final List<Value> NONE = Collections.emptyList();

  private final NativeHandle handle;
  private final List<ValueInfo> declaredInputs;
  private final int outputCount;
  // Null unless the session was made on one.
  private final Queue queue;
  private final Object turn;
  private volatile boolean collectsStatistics;
  private volatile RunStatistics statistics;

  Session(long address, Model model, Queue queue) {
    handle = new NativeHandle(address, "session", Native::releaseSession);
    declaredInputs = model.getInputs();
    outputCount = model.getOutputs().size();
    this.queue = queue;
    turn = queue != null ? queue : this;
  }

  /** Compiles now all that runs with those sizes would, for every session of the model. */
  public Preparation.Report prepare(Preparation what) {
    Map<String, Tensor> unused = new HashMap<>(what.examples);
    List<Tensor> examples = new ArrayList<>();
    declaredInputs.forEach(input -> examples.add(unused.remove(input.getName())));
    if (!unused.isEmpty()) {
      throw new IllegalArgumentException("The model has no inputs " + unused.keySet());
    }
    Callbacks callbacks = new Callbacks(null, null, what.progress);
    synchronized (turn) {
      try (Borrowed borrowed = new Borrowed()) {
        return new Preparation.Report(
            callbacks.during(
                () ->
                    Native.prepare(
                        borrowed.handle(handle),
                        borrowed.state(what.state),
                        Native.encode(what.dims),
                        borrowed.someValues(examples),
                        what.tuneSeconds,
                        what.keepsOnDevice,
                        what.frames,
                        callbacks)));
      }
    }
  }

  public List<Tensor> run(Tensor... inputs) {
    return runToHost(null, Arrays.asList(inputs), null);
  }

  public List<Tensor> run(Value... inputs) {
    return runToHost(null, Arrays.asList(inputs), null);
  }

  /** Takes the inputs by name. */
  public List<Tensor> run(Map<String, ? extends Value> inputs) {
    return runToHost(null, inOrder(null, inputs), null);
  }

  /**
   * Takes the inputs and gives the outputs that are not state. Given all the model's inputs, the
   * state goes on from those. A run that throws leaves the state as it was.
   */
  public List<Tensor> run(State state, Value... inputs) {
    return runToHost(state, Arrays.asList(inputs), null);
  }

  /** Takes the inputs by name. */
  public List<Tensor> run(State state, Map<String, ? extends Value> inputs) {
    return runToHost(state, inOrder(state, inputs), null);
  }

  /** Writes to the caller's tensors, which must have the outputs' types and shapes. */
  public void runInto(List<? extends Value> inputs, List<Tensor> outputs) {
    checkCount(outputs);
    runToHost(null, inputs, outputs);
  }

  /** Leaves the outputs on the device. */
  public List<DeviceTensor> runOnDevice(Value... inputs) {
    return execute(null, Arrays.asList(inputs), NONE, Native.KEEPS_ON_DEVICE);
  }

  /** For a session with a queue. It returns once the work is queued, with results to be closed. */
  public List<DeviceTensor> enqueue(Value... inputs) {
    return execute(null, Arrays.asList(inputs), NONE, Native.ONLY_ENQUEUES);
  }

  /** Takes the inputs by name. */
  public List<DeviceTensor> enqueue(Map<String, ? extends Value> inputs) {
    return execute(null, inOrder(null, inputs), NONE, Native.ONLY_ENQUEUES);
  }

  /** The state advances at once, so reset it if the wait throws. */
  public List<DeviceTensor> enqueue(State state, Value... inputs) {
    return execute(state, Arrays.asList(inputs), NONE, Native.ONLY_ENQUEUES);
  }

  /** The caller's tensors have the outputs after the queue's next wait. A null drops that output. */
  public void enqueueInto(List<? extends Value> inputs, List<? extends Value> outputs) {
    checkCount(outputs);
    outputs.forEach(Queue::checkWritable);
    execute(null, inputs, outputs, Native.ONLY_ENQUEUES).forEach(DeviceTensor::close);
  }

  public DeviceTensor toDevice(Tensor tensor) {
    synchronized (turn) {
      try (Borrowed borrowed = new Borrowed()) {
        return new DeviceTensor(Native.toDevice(borrowed.handle(handle), borrowed.value(tensor)));
      }
    }
  }

  public Tensor toHost(DeviceTensor tensor) {
    Tensor copy = Tensor.allocate(tensor.getType(), tensor.getShape());
    synchronized (turn) {
      try (Borrowed borrowed = new Borrowed()) {
        Native.read(borrowed.handle(handle), borrowed.value(tensor), copy.getBuffer());
      }
    }
    return copy;
  }

  /** Whether runs fill {@link #getStatistics}, which takes a little time. */
  public void collectStatistics(boolean collects) {
    collectsStatistics = collects;
  }

  /** Of the latest successful run that collected them; null before that. */
  public RunStatistics getStatistics() {
    return statistics;
  }

  /** From any thread: makes the call in progress, if any, throw with the status CANCELLED. */
  public void cancel() {
    handle.ifInUse(Native::cancel);
  }

  /** Safe to repeat, and to call from any thread. A run in progress finishes first. */
  @Override
  public void close() {
    handle.close();
  }

  private void checkCount(List<? extends Value> outputs) {
    if (outputs.size() != outputCount) {
      throw new IllegalArgumentException(
          "The model gives " + outputCount + " outputs, not " + outputs.size());
    }
  }

  private List<Value> inOrder(State state, Map<String, ? extends Value> inputs) {
    List<ValueInfo> wanted = new ArrayList<>(declaredInputs);
    if (state != null && inputs.size() != wanted.size()) {
      wanted.removeIf(input -> state.getPairs().containsKey(input.getName()));
    }
    List<Value> ordered = new ArrayList<>();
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

  private List<DeviceTensor> execute(
      State state, List<? extends Value> inputs, List<? extends Value> destinations, int flags) {
    boolean collects = collectsStatistics;
    synchronized (turn) {
      try (Borrowed borrowed = new Borrowed()) {
        long session = borrowed.handle(handle);
        if (queue != null) {
          borrowed.handle(queue.handle);
          queue.keep(inputs.toArray());
          queue.keep(destinations.toArray());
        }
        long[] outputs =
            Native.run(
                session,
                borrowed.state(state),
                borrowed.values(inputs),
                borrowed.someValues(destinations),
                flags | (collects ? Native.REPORTS : 0));
        if (queue != null && flags != Native.ONLY_ENQUEUES) {
          queue.forget();
        }
        if (collects) {
          statistics = new RunStatistics(Native.runStatistics(session));
        }
        List<DeviceTensor> results = new ArrayList<>();
        Arrays.stream(outputs).forEach(output -> results.add(new DeviceTensor(output)));
        return results;
      }
    }
  }

  private List<Tensor> runToHost(
      State state, List<? extends Value> inputs, List<Tensor> destinations) {
    // Another thread may close the session between the run and the reads.
    long session = handle.acquire();
    List<DeviceTensor> outputs = Collections.emptyList();
    try {
      synchronized (turn) {
        outputs = execute(state, inputs, NONE, 0);
        List<Tensor> results = new ArrayList<>();
        for (DeviceTensor output : outputs) {
          Tensor result =
              destinations == null
                  ? Tensor.allocate(output.getType(), output.getShape())
                  : destinations.get(results.size());
          Queue.checkDestination(output, result);
          output.handle.run(tensor -> Native.read(session, tensor, result.getBuffer()));
          results.add(result);
        }
        return results;
      }
    } finally {
      outputs.forEach(DeviceTensor::close);
      handle.release();
    }
  }
}
