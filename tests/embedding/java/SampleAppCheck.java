import android.content.res.AssetManager;
import android.graphics.ImageFormat;
import android.media.Image;
import java.awt.image.Raster;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import javax.imageio.ImageIO;
import org.onnxcl.sample.Classifier;

/** Usage: SampleAppCheck DEMO SCRATCH. Shows the demo's digit to the sample app, as ink on paper. */
public final class SampleAppCheck {
  private static final int WIDTH = 640;
  private static final int HEIGHT = 480;
  private static final int STRIDE = 672;

  public static void main(String[] arguments) throws Exception {
    Path demo = Path.of(arguments[0]);
    Raster digit = ImageIO.read(demo.resolve("sample.png").toFile()).getRaster();
    ByteBuffer luma = ByteBuffer.allocateDirect(STRIDE * HEIGHT);
    // The sensor lies on its side, so the digit's rows are the frame's columns.
    for (int y = 0; y < HEIGHT; y++) {
      for (int x = 0; x < HEIGHT; x++) {
        int ink = digit.getSample(7 - y * 8 / HEIGHT, x * 8 / HEIGHT, 0);
        luma.put(y * STRIDE + (WIDTH - HEIGHT) / 2 + x, (byte) (255 - ink));
      }
    }
    ByteBuffer chroma = ByteBuffer.allocateDirect(STRIDE * HEIGHT / 2);
    while (chroma.hasRemaining()) {
      chroma.put((byte) 128);
    }
    Image.Plane[] planes = {
      new Image.Plane(luma, STRIDE, 1),
      new Image.Plane(chroma.slice(1, chroma.limit() - 1), STRIDE, 2),
      new Image.Plane(chroma, STRIDE, 2)
    };
    Image image = new Image(ImageFormat.YUV_420_888, WIDTH, HEIGHT, planes);
    AssetManager assets = new AssetManager(demo, false);
    try (Classifier classifier = new Classifier(assets, new File(arguments[1]))) {
      classifier.prepare((done, total) -> true);
      System.out.println(classifier.classify(image, 90));
    }
  }
}
