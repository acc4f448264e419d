package android.graphics;

import java.awt.image.Raster;

/** Test stand-in for grey images. */
public record Bitmap(Raster pixels) {
  public int getWidth() {
    return pixels.getWidth();
  }

  public int getHeight() {
    return pixels.getHeight();
  }

  public int getPixel(int x, int y) {
    return 0xff000000 | pixels.getSample(x, y, 0) * 0x010101;
  }
}
