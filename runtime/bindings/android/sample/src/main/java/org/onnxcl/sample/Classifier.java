package org.onnxcl.sample;

import android.content.res.AssetManager;
import android.media.Image;
import java.io.File;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.util.Collections;
import java.util.Locale;
import org.onnxcl.Conversion;
import org.onnxcl.DataType;
import org.onnxcl.Device;
import org.onnxcl.DeviceTensor;
import org.onnxcl.Model;
import org.onnxcl.Options;
import org.onnxcl.Preparation;
import org.onnxcl.Progress;
import org.onnxcl.Queue;
import org.onnxcl.Session;
import org.onnxcl.Tensor;
import org.onnxcl.android.Assets;
import org.onnxcl.android.Frames;

/** Reads the digit that fills the middle of a frame. Use it off the UI thread. */
public final class Classifier implements AutoCloseable {
  private final Device device;
  private final Queue queue;
  private final Session session;
  private final Tensor scores = Tensor.allocate(DataType.FLOAT32, 1, 10);
  // The model learned white ink on black, from 0 to 1, so dark ink on paper is inverted.
  private final Conversion conversion =
      new Conversion(8, 8)
          .colors(Conversion.Colors.GRAY)
          .fit(Conversion.Fit.CROP)
          .antialias()
          .normalize(255, -255);

  public Classifier(AssetManager assets, File cache) throws IOException {
    device = Device.open(new Options().cacheDir(cache).fallBackToReference());
    queue = device.newQueue();
    try (Model model = Assets.loadModel(assets, "model.onnx", new Options().onDevice(device))) {
      session = model.newSession(queue);
    }
  }

  public void prepare(Progress progress) {
    session.prepare(new Preparation().frames().progress(progress));
  }

  public String classify(Image image, int rotation) {
    try (DeviceTensor input = queue.convert(Frames.of(image).rotation(rotation), conversion)) {
      session.enqueueInto(Collections.singletonList(input), Collections.singletonList(scores));
    }
    queue.await();
    FloatBuffer all = scores.getBuffer().asFloatBuffer();
    int digit = 0;
    for (int i = 1; i < all.limit(); i++) {
      digit = all.get(i) > all.get(digit) ? i : digit;
    }
    String format = "The digit is %d (%.1f%%)\non %s";
    return String.format(Locale.ROOT, format, digit, 100 * all.get(digit), device.getInfo().name);
  }

  public void writeReport(File file, Progress progress) {
    device.writeReport(file, "", progress);
  }

  @Override
  public void close() {
    session.close();
    queue.close();
    device.close();
  }
}
