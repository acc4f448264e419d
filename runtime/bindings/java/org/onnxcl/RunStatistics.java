package org.onnxcl;

/** What one run did. */
public final class RunStatistics {
  public final long launches;

  /** Nodes whose tensor arithmetic ran on the host. */
  public final long hostNodes;

  public final long waits;
  public final long arenaBytes;
  public final long weightBytes;
  public final long deviceBytes;
  public final double compileMilliseconds;
  public final long graphsCompiled;

  /** This and those after it are totals of the device. */
  public final long programsBuilt;

  public final long programsFromCache;
  public final long allocations;

  RunStatistics(long[] numbers) {
    launches = numbers[0];
    hostNodes = numbers[1];
    waits = numbers[2];
    arenaBytes = numbers[3];
    weightBytes = numbers[4];
    deviceBytes = numbers[5];
    compileMilliseconds = numbers[6] / 1e3;
    graphsCompiled = numbers[7];
    programsBuilt = numbers[8];
    programsFromCache = numbers[9];
    allocations = numbers[10];
  }
}
