package org.onnxcl.android;

import android.graphics.Bitmap;
import android.graphics.ImageFormat;
import android.graphics.PixelFormat;
import android.hardware.HardwareBuffer;
import android.media.Image;
import java.nio.ByteBuffer;
import org.onnxcl.Frame;

/** Android's pictures as frames. Set the rotation on the result. */
public final class Frames {
  private Frames() {}

  /** Reads a YUV_420_888 or RGBA_8888 image in place, so keep it open until the queue's wait. */
  public static Frame of(Image image) {
    int width = image.getWidth();
    int height = image.getHeight();
    Image.Plane[] planes = image.getPlanes();
    if (image.getFormat() == PixelFormat.RGBA_8888) {
      return Frame.of(Frame.Format.RGBA, width, height, whole(planes[0]), planes[0].getRowStride());
    }
    if (image.getFormat() != ImageFormat.YUV_420_888) {
      throw new IllegalArgumentException(
          "The image's format is " + image.getFormat() + ", not YUV_420_888 or RGBA_8888");
    }
    return Frame.ofPlanes(
            width,
            height,
            whole(planes[0]),
            planes[0].getRowStride(),
            whole(planes[1]),
            whole(planes[2]),
            planes[1].getRowStride(),
            planes[1].getPixelStride())
        .colorSpace(Frame.ColorSpace.BT601_FULL);
  }

  /** From Android 10. The GPU reads it in place if its driver can; the CPU must be allowed to. */
  public static Frame of(HardwareBuffer buffer) {
    return Frame.ofHardwareBuffer(buffer.getWidth(), buffer.getHeight(), buffer)
        .colorSpace(Frame.ColorSpace.BT601_FULL);
  }

  /** Copies the pixels, so the bitmap is free at once. */
  public static Frame of(Bitmap bitmap) {
    boolean isRgba = bitmap.getConfig() == Bitmap.Config.ARGB_8888;
    Bitmap rgba = isRgba ? bitmap : bitmap.copy(Bitmap.Config.ARGB_8888, false);
    ByteBuffer pixels = ByteBuffer.allocateDirect(rgba.getByteCount());
    rgba.copyPixelsToBuffer(pixels.duplicate());
    return Frame.of(
        Frame.Format.RGBA, rgba.getWidth(), rgba.getHeight(), pixels, rgba.getRowBytes());
  }

  /** Whatever the app has already read of it. */
  private static ByteBuffer whole(Image.Plane plane) {
    ByteBuffer bytes = plane.getBuffer().duplicate();
    bytes.rewind();
    return bytes;
  }
}
