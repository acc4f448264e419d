package android.widget;

import android.app.Activity;

/** Test stand-in, which prints its text. */
public class TextView {
  public TextView(Activity context) {}

  public void setGravity(int gravity) {}

  public final void setText(CharSequence text) {
    System.out.println(text);
  }
}
