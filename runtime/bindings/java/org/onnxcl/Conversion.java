package org.onnxcl;

/** How a frame becomes a model's input. By default that is float32 [1, 3, height, width] in RGB. */
public final class Conversion {
  /** These are in the C API's order. */
  public enum Fit {
    STRETCH,
    /** Cuts off the edges that do not fit. */
    CROP,
    /** Adds bars. */
    LETTERBOX
  }

  public enum Colors {
    RGB,
    BGR,
    GRAY
  }

  /** Maps positions in the tensor, such as a detector's boxes, back to the upright frame. */
  public static final class Placement {
    // Left, top, width and height in the frame, and then in the tensor.
    private final long[] sides;

    private Placement(long[] sides) {
      this.sides = sides;
    }

    public float frameX(float tensorX) {
      return sides[0] + (tensorX - sides[4]) * sides[2] / sides[6];
    }

    public float frameY(float tensorY) {
      return sides[1] + (tensorY - sides[5]) * sides[3] / sides[7];
    }
  }

  // The means, the standard deviations, and the padding.
  final float[] levels = {0, 0, 0, 1, 1, 1, 0};
  private final int width;
  private final int height;
  private DataType type = DataType.FLOAT32;
  private boolean channelsLast;
  private Colors colors = Colors.RGB;
  private Fit fit = Fit.STRETCH;
  private boolean antialias;
  private int[] region = new int[4];

  public Conversion(int width, int height) {
    this.width = width;
    this.height = height;
  }

  /** FLOAT32, FLOAT16, UINT8 or INT8. */
  public Conversion type(DataType type) {
    this.type = type;
    return this;
  }

  /** Makes [1, height, width, channels]. */
  public Conversion channelsLast() {
    channelsLast = true;
    return this;
  }

  public Conversion colors(Colors colors) {
    this.colors = colors;
    return this;
  }

  public Conversion fit(Fit fit) {
    this.fit = fit;
    return this;
  }

  /** Averages where the frame shrinks, instead of taking one bilinear sample. */
  public Conversion antialias() {
    antialias = true;
    return this;
  }

  /** Takes only this part of the upright frame. */
  public Conversion region(int left, int top, int regionWidth, int regionHeight) {
    region = new int[] {left, top, regionWidth, regionHeight};
    return this;
  }

  /** Each channel becomes (level - mean) / std, for levels from 0 to 255. */
  public Conversion normalize(float[] mean, float[] std) {
    if (mean.length != 3 || std.length != 3) {
      throw new IllegalArgumentException("Give three means and three standard deviations");
    }
    System.arraycopy(mean, 0, levels, 0, 3);
    System.arraycopy(std, 0, levels, 3, 3);
    return this;
  }

  /** The same for every channel. */
  public Conversion normalize(float mean, float std) {
    return normalize(new float[] {mean, mean, mean}, new float[] {std, std, std});
  }

  /** The level of a letterbox's bars. */
  public Conversion padding(float level) {
    levels[6] = level;
    return this;
  }

  public Placement placementOf(Frame frame) {
    return new Placement(Native.place(frame.numbers(), numbers()));
  }

  int[] numbers() {
    return new int[] {
      width,
      height,
      type.number,
      channelsLast ? 1 : 0,
      colors.ordinal(),
      fit.ordinal(),
      antialias ? 1 : 0,
      region[0],
      region[1],
      region[2],
      region[3]
    };
  }
}
