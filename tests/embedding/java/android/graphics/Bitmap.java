package android.graphics;

import java.nio.Buffer;
import java.nio.ByteBuffer;

/** Test stand-in. Its bytes are RGBA whatever the config says, but only ARGB_8888 gives them out. */
public record Bitmap(int getWidth, int getHeight, Config getConfig, byte[] rgba) {
  public enum Config {
    ARGB_8888,
    HARDWARE
  }

  public Bitmap copy(Config config, boolean isMutable) {
    return new Bitmap(getWidth, getHeight, config, rgba);
  }

  public int getByteCount() {
    return rgba.length;
  }

  public int getRowBytes() {
    return rgba.length / getHeight;
  }

  public void copyPixelsToBuffer(Buffer buffer) {
    if (getConfig != Config.ARGB_8888) {
      throw new IllegalStateException("The pixels are not accessible");
    }
    ((ByteBuffer) buffer).put(rgba);
  }
}
