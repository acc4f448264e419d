package org.onnxcl;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/**
 * Work that a device does in order while the app goes on, so one model's outputs can be the next
 * one's inputs at once. Until {@link #await}, leave alone the frames and tensors that the work uses,
 * and keep their Images open. Calls on a queue and on its sessions take turns.
 */
public final class Queue implements AutoCloseable {
  /** Totals since the queue was made. */
  public static final class Statistics {
    public final long waits;

    /** To, from and within the device. */
    public final long copies;

    public final long copiedBytes;

    /** Graphs that were queued from a recording. */
    public final long replays;

    /** Hardware buffers that were read in place. */
    public final long importedFrames;

    /** This and the next are totals of the device. */
    public final long allocations;

    public final long programsBuilt;

    private Statistics(long[] numbers) {
      waits = numbers[0];
      copies = numbers[1];
      copiedBytes = numbers[2];
      replays = numbers[3];
      importedFrames = numbers[4];
      allocations = numbers[5];
      programsBuilt = numbers[6];
    }
  }

  final NativeHandle handle;
  // The device reads and writes these until the next wait.
  private final List<Object> kept = new ArrayList<>();

  Queue(long address) {
    handle = new NativeHandle(address, "queue", Queue::free);
  }

  /** Queues one launch that makes a model's input of the frame. */
  public synchronized DeviceTensor convert(Frame frame, Conversion conversion) {
    try (Borrowed borrowed = new Borrowed()) {
      keep(frame);
      return new DeviceTensor(
          Native.convert(
              borrowed.handle(handle),
              frame.numbers(),
              borrowed.values(frame.planes),
              frame.hardwareBuffer,
              conversion.numbers(),
              conversion.levels));
    }
  }

  /** The tensor has the elements after the next wait. */
  public synchronized Tensor read(DeviceTensor source) {
    Tensor tensor = Tensor.allocate(source.getType(), source.getShape());
    read(source, tensor);
    return tensor;
  }

  /** Writes to the caller's tensor, which must have the same type and shape. */
  public synchronized void read(DeviceTensor source, Tensor destination) {
    checkDestination(source, destination);
    try (Borrowed borrowed = new Borrowed()) {
      keep(destination);
      Native.enqueueRead(borrowed.handle(handle), borrowed.value(source), destination.getBuffer());
    }
  }

  /** Waits for all work so far, and throws if any of it failed, as for an index out of range. */
  public synchronized void await() {
    try {
      handle.run(Native::await);
    } finally {
      kept.clear();
    }
  }

  /** Has a thread of the executor do {@link #await}. */
  public CompletableFuture<Void> whenDone(Executor executor) {
    return CompletableFuture.runAsync(this::await, executor);
  }

  public Statistics getStatistics() {
    return new Statistics(handle.call(Native::queueStatistics));
  }

  /** Waits for the work, whose failures are dropped. Safe to repeat, and from any thread. */
  @Override
  public synchronized void close() {
    handle.close();
  }

  synchronized void keep(Object memory) {
    kept.add(memory);
  }

  /** After a run that waited. */
  synchronized void forget() {
    kept.clear();
  }

  static void checkDestination(Value source, Tensor destination) {
    if (destination.getType() != source.getType()
        || !Arrays.equals(destination.getShape(), source.getShape())) {
      throw new IllegalArgumentException(
          "The result is "
              + Tensor.describe(source.getType(), source.getShape())
              + ", not "
              + destination);
    }
    checkWritable(destination);
  }

  static void checkWritable(Value destination) {
    if (destination instanceof Tensor && ((Tensor) destination).getBuffer().isReadOnly()) {
      throw new IllegalArgumentException("The tensor for a result is read-only");
    }
  }

  private static void free(long address) {
    try {
      Native.await(address);
    } catch (OnnxclException unwanted) {
      // Nobody will read the results.
    } finally {
      Native.releaseQueue(address);
    }
  }
}
