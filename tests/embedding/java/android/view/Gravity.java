package android.view;

/** Test stand-in. */
public final class Gravity {
  public static final int CENTER = 17;
}
