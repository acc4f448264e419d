package org.onnxcl.sample;

import android.app.Activity;
import android.graphics.Bitmap;
import android.graphics.BitmapFactory;
import android.os.Bundle;
import android.view.Gravity;
import android.widget.TextView;
import java.io.IOException;
import java.io.InputStream;
import java.util.Locale;
import org.onnxcl.Model;
import org.onnxcl.OnnxclException;
import org.onnxcl.Options;
import org.onnxcl.Session;
import org.onnxcl.Tensor;
import org.onnxcl.android.Assets;

/** Classifies the demo digit and shows the answer. */
public final class MainActivity extends Activity {
  private static final int LAUNCHES_PER_FLUSH = 2;

  @Override
  protected void onCreate(Bundle savedState) {
    super.onCreate(savedState);
    TextView text = new TextView(this);
    text.setGravity(Gravity.CENTER);
    text.setText("Compiling and running...");
    setContentView(text);

    // Loading and running block, so they stay off the UI thread.
    Runnable work =
        () -> {
          String answer = classifyOrExplain();
          runOnUiThread(() -> text.setText(answer));
        };
    new Thread(work, "inference").start();
  }

  private String classifyOrExplain() {
    try {
      return classify();
    } catch (OnnxclException error) {
      boolean noDevice = error.getStatus() == OnnxclException.Status.NO_DEVICE;
      return (noDevice ? "This phone offers apps no OpenCL.\n\n" : "") + error.getMessage();
    } catch (IOException error) {
      return "Cannot read an asset: " + error.getMessage();
    }
  }

  private String classify() throws IOException {
    Options options = new Options().cacheDir(getCodeCacheDir()).flushInterval(LAUNCHES_PER_FLUSH);
    try (Model model = Assets.loadModel(getAssets(), "model.onnx", options);
        Session session = model.newSession()) {
      float[] scores = session.run(readImage("sample.png")).get(0).toFloatArray();
      int digit = 0;
      for (int i = 1; i < scores.length; i++) {
        digit = scores[i] > scores[digit] ? i : digit;
      }
      String format = "The digit is %d (%.1f%%)\non %s";
      return String.format(Locale.ROOT, format, digit, 100 * scores[digit], model.getDeviceName());
    }
  }

  /** A grey image as 1 x 1 x height x width, from 0 to 1. */
  private Tensor readImage(String name) throws IOException {
    try (InputStream stream = getAssets().open(name)) {
      Bitmap image = BitmapFactory.decodeStream(stream);
      int width = image.getWidth();
      float[] pixels = new float[image.getHeight() * width];
      for (int i = 0; i < pixels.length; i++) {
        pixels[i] = (image.getPixel(i % width, i / width) & 0xff) / 255f;
      }
      return Tensor.of(pixels, 1, 1, image.getHeight(), width);
    }
  }
}
