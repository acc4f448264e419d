package android.graphics;

/** Test stand-in. */
public final class PixelFormat {
  public static final int RGBA_8888 = 1;
}
