package org.onnxcl.sample;

import android.graphics.ImageFormat;
import android.hardware.camera2.CameraAccessException;
import android.hardware.camera2.CameraCaptureSession;
import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CameraDevice;
import android.hardware.camera2.CameraManager;
import android.hardware.camera2.CaptureRequest;
import android.media.Image;
import android.media.ImageReader;
import android.os.Handler;
import android.view.Surface;
import java.util.Arrays;
import java.util.List;

/** Shows the first camera on a surface, and hands on its latest frames. For one handler's thread. */
final class CameraFeed extends CameraDevice.StateCallback implements AutoCloseable {
  interface Listener {
    /** The image is open during the call. */
    void onFrame(Image image, int rotation);

    void onFailure(String message);
  }

  // Every camera offers this size.
  static final int WIDTH = 640;
  static final int HEIGHT = 480;

  private final ImageReader reader =
      ImageReader.newInstance(WIDTH, HEIGHT, ImageFormat.YUV_420_888, 2);
  private final Surface preview;
  private final Handler handler;
  private final Listener listener;
  private CameraDevice camera;
  private boolean closed;

  CameraFeed(Surface preview, Handler handler, Listener listener) {
    this.preview = preview;
    this.handler = handler;
    this.listener = listener;
  }

  void open(CameraManager manager) {
    try {
      String[] ids = manager.getCameraIdList();
      if (ids.length == 0) {
        listener.onFailure("This device has no camera");
        return;
      }
      // The activity is always in portrait, so the sensor's angle is all that counts.
      int rotation =
          manager.getCameraCharacteristics(ids[0]).get(CameraCharacteristics.SENSOR_ORIENTATION);
      reader.setOnImageAvailableListener(unused -> deliver(rotation), handler);
      manager.openCamera(ids[0], this, handler);
    } catch (CameraAccessException | SecurityException error) {
      listener.onFailure("Cannot open the camera: " + error.getMessage());
    }
  }

  @Override
  public void onOpened(CameraDevice opened) {
    camera = opened;
    if (closed) {
      opened.close();
      return;
    }
    List<Surface> targets = Arrays.asList(preview, reader.getSurface());
    CameraCaptureSession.StateCallback whenReady =
        new CameraCaptureSession.StateCallback() {
          @Override
          public void onConfigured(CameraCaptureSession session) {
            repeat(session, targets);
          }

          @Override
          public void onConfigureFailed(CameraCaptureSession session) {
            listener.onFailure("The camera refuses the preview");
          }
        };
    try {
      opened.createCaptureSession(targets, whenReady, handler);
    } catch (CameraAccessException | IllegalArgumentException error) {
      listener.onFailure("Cannot start the camera: " + error.getMessage());
    }
  }

  @Override
  public void onDisconnected(CameraDevice lost) {
    lost.close();
  }

  @Override
  public void onError(CameraDevice failed, int code) {
    failed.close();
    listener.onFailure("The camera failed with error " + code);
  }

  @Override
  public void close() {
    closed = true;
    if (camera != null) {
      camera.close();
    }
    reader.close();
  }

  private void repeat(CameraCaptureSession session, List<Surface> targets) {
    if (closed) {
      return;
    }
    try {
      CaptureRequest.Builder request = camera.createCaptureRequest(CameraDevice.TEMPLATE_PREVIEW);
      targets.forEach(request::addTarget);
      session.setRepeatingRequest(request.build(), null, handler);
    } catch (CameraAccessException | IllegalStateException error) {
      listener.onFailure("Cannot start the camera: " + error.getMessage());
    }
  }

  private void deliver(int rotation) {
    try (Image image = closed ? null : reader.acquireLatestImage()) {
      if (image != null) {
        listener.onFrame(image, rotation);
      }
    }
  }
}
