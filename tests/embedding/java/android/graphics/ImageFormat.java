package android.graphics;

/** Test stand-in. */
public final class ImageFormat {
  public static final int YUV_420_888 = 0x23;
}
