package org.onnxcl.sample;

import android.Manifest;
import android.app.Activity;
import android.content.Intent;
import android.content.pm.PackageManager;
import android.hardware.camera2.CameraManager;
import android.media.Image;
import android.net.Uri;
import android.os.Bundle;
import android.os.Handler;
import android.os.HandlerThread;
import android.view.Gravity;
import android.view.SurfaceHolder;
import android.view.SurfaceView;
import android.view.ViewGroup;
import android.widget.Button;
import android.widget.LinearLayout;
import android.widget.TextView;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import org.onnxcl.OnnxclException;
import org.onnxcl.Progress;

/** Classifies the digit in front of the camera, and writes the device report on request. */
public final class MainActivity extends Activity
    implements SurfaceHolder.Callback, CameraFeed.Listener {
  private interface Work {
    void run() throws IOException;
  }

  // Loading, the camera and the classifier all take turns on this thread.
  private final HandlerThread thread = new HandlerThread("inference");
  private Handler worker;
  private Classifier classifier;
  private CameraFeed feed;
  private SurfaceView preview;
  private TextView text;
  private volatile boolean destroyed;

  @Override
  protected void onCreate(Bundle savedState) {
    super.onCreate(savedState);
    preview = new SurfaceView(this);
    preview.setKeepScreenOn(true);
    preview.getHolder().setFixedSize(CameraFeed.WIDTH, CameraFeed.HEIGHT);
    preview.getHolder().addCallback(this);
    text = new TextView(this);
    text.setGravity(Gravity.CENTER);
    Button report = new Button(this);
    report.setText("Save a device report");
    report.setOnClickListener(view -> askWhereToSave());
    LinearLayout column = new LinearLayout(this);
    column.setOrientation(LinearLayout.VERTICAL);
    column.setFitsSystemWindows(true);
    column.addView(preview, new LinearLayout.LayoutParams(ViewGroup.LayoutParams.MATCH_PARENT, 0, 1));
    column.addView(text);
    column.addView(report);
    setContentView(column);

    thread.start();
    worker = new Handler(thread.getLooper());
    post(
        () -> {
          classifier = new Classifier(getAssets(), getCodeCacheDir());
          classifier.prepare(showing("Compiling"));
        });
    if (!mayUseCamera()) {
      requestPermissions(new String[] {Manifest.permission.CAMERA}, 0);
    }
  }

  @Override
  protected void onDestroy() {
    destroyed = true;
    post(
        () -> {
          if (classifier != null) {
            classifier.close();
          }
        });
    thread.quitSafely();
    super.onDestroy();
  }

  @Override
  public void onRequestPermissionsResult(int code, String[] permissions, int[] results) {
    startCamera();
  }

  @Override
  public void surfaceCreated(SurfaceHolder holder) {}

  @Override
  public void surfaceChanged(SurfaceHolder holder, int format, int width, int height) {
    startCamera();
  }

  @Override
  public void surfaceDestroyed(SurfaceHolder holder) {
    post(this::stopCamera);
  }

  @Override
  public void onFrame(Image image, int rotation) {
    attempt(() -> show(classifier.classify(image, rotation)));
  }

  @Override
  public void onFailure(String message) {
    show(message);
  }

  @Override
  protected void onActivityResult(int code, int result, Intent answer) {
    if (result == RESULT_OK) {
      post(() -> saveReport(answer.getData()));
    }
  }

  private boolean mayUseCamera() {
    return checkSelfPermission(Manifest.permission.CAMERA) == PackageManager.PERMISSION_GRANTED;
  }

  private void startCamera() {
    post(
        () -> {
          if (!mayUseCamera()) {
            show("Allow the camera to classify digits");
          } else if (feed == null
              && classifier != null
              && preview.getHolder().getSurface().isValid()) {
            feed = new CameraFeed(preview.getHolder().getSurface(), worker, this);
            feed.open(getSystemService(CameraManager.class));
          }
        });
  }

  private void stopCamera() {
    if (feed != null) {
      feed.close();
      feed = null;
    }
  }

  private void askWhereToSave() {
    Intent intent = new Intent(Intent.ACTION_CREATE_DOCUMENT);
    intent.addCategory(Intent.CATEGORY_OPENABLE).setType("application/json");
    startActivityForResult(intent.putExtra(Intent.EXTRA_TITLE, "onnxcl-report.json"), 0);
  }

  private void saveReport(Uri place) throws IOException {
    if (classifier == null) {
      return;
    }
    // The camera would disturb the timings.
    stopCamera();
    File file = new File(getCacheDir(), "report.json");
    classifier.writeReport(file, showing("Testing the GPU"));
    try (FileInputStream in = new FileInputStream(file);
        OutputStream out = getContentResolver().openOutputStream(place)) {
      in.getChannel().transferTo(0, file.length(), Channels.newChannel(out));
    }
    startCamera();
  }

  private Progress showing(String task) {
    return (done, total) -> {
      show(task + ": " + done + " of " + total);
      return !destroyed;
    };
  }

  private void post(Work work) {
    worker.post(() -> attempt(work));
  }

  private void attempt(Work work) {
    try {
      work.run();
    } catch (OnnxclException | IOException error) {
      show(error.getMessage());
    }
  }

  private void show(String message) {
    runOnUiThread(() -> text.setText(message));
  }
}
