package android.media;

import java.nio.ByteBuffer;

/** Test stand-in. */
public record Image(int getFormat, int getWidth, int getHeight, Plane[] getPlanes) {
  public record Plane(ByteBuffer getBuffer, int getRowStride, int getPixelStride) {}
}
