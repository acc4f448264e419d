package org.onnxcl;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What {@link Session#prepare} compiles for. A dimension that is given no range is 1. */
public final class Preparation {
  public static final class Report {
    public final long graphsCompiled;
    public final long sizesTried;

    /** Those that the model does not take. */
    public final long sizesRefused;

    /** Every size was tried, and not only samples. */
    public final boolean isExhaustive;

    /** Inputs with other values may still compile. */
    public final boolean dependsOnData;

    /** This and the next are totals of the device. */
    public final long programsBuilt;

    public final long programsFromCache;

    Report(long[] numbers) {
      graphsCompiled = numbers[0];
      sizesTried = numbers[1];
      sizesRefused = numbers[2];
      isExhaustive = numbers[3] != 0;
      dependsOnData = numbers[4] != 0;
      programsBuilt = numbers[5];
      programsFromCache = numbers[6];
    }
  }

  final List<String> dims = new ArrayList<>();
  final Map<String, Tensor> examples = new HashMap<>();
  State state;
  double tuneSeconds;
  boolean keepsOnDevice;
  boolean frames;
  Progress progress;

  /** The name is a dimension's, or "INPUT.shape[AXIS]". Both ends count. */
  public Preparation dim(String name, long first, long last) {
    return dim(name + "=" + first + ":" + last);
  }

  /** As for onnx-run prepare: "width=32:640:32", or "total=past+tokens". */
  public Preparation dim(String text) {
    dims.add(text);
    return this;
  }

  /** For an input whose values decide what is compiled, or that declares no shape. */
  public Preparation example(String input, Tensor value) {
    examples.put(input, value);
    return this;
  }

  /** For runs with a state like this one. */
  public Preparation state(State state) {
    this.state = state;
    return this;
  }

  /** For runs that leave their outputs on the device, which changes how caches are compiled. */
  public Preparation keepOnDevice() {
    keepsOnDevice = true;
    return this;
  }

  /** First searches for quicker kernels. It needs a cache folder or a tuning file. */
  public Preparation tune(double seconds) {
    tuneSeconds = seconds;
    return this;
  }

  /** Also builds the program of {@link Queue#convert}. */
  public Preparation frames() {
    frames = true;
    return this;
  }

  public Preparation progress(Progress progress) {
    this.progress = progress;
    return this;
  }
}
