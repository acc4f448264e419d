package android.graphics;

import java.io.IOException;
import java.io.InputStream;
import javax.imageio.ImageIO;

/** Test stand-in. */
public final class BitmapFactory {
  public static Bitmap decodeStream(InputStream stream) {
    try {
      return new Bitmap(ImageIO.read(stream).getRaster());
    } catch (IOException error) {
      return null;
    }
  }
}
