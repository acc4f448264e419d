import java.io.File;
import java.nio.FloatBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import org.onnxcl.DataType;
import org.onnxcl.Device;
import org.onnxcl.DeviceTensor;
import org.onnxcl.Frame;
import org.onnxcl.Model;
import org.onnxcl.Options;
import org.onnxcl.Preparation;
import org.onnxcl.Queue;
import org.onnxcl.Session;

/** Usage: CameraPipeline DETECTOR SECOND FRAMES SCRATCH. Prints as docs/camera.md's sample does. */
public final class CameraPipeline {
  private static final int STRIDE = 704;

  public static void main(String[] arguments) throws Exception {
    try (Device device = Device.open(new Options());
        Queue queue = device.newQueue();
        Session detector = load(arguments[0], device, queue);
        Session second = load(arguments[1], device, queue);
        DeviceTensor pixels = device.newSharedTensor(DataType.UINT8, 480 * 3 / 2, STRIDE);
        DeviceTensor result = device.newSharedTensor(DataType.FLOAT32, 1, 7);
        FileChannel camera = FileChannel.open(Path.of(arguments[2]))) {
      Frame frame = Frame.of(Frame.Format.NV21, 640, 480, pixels, STRIDE).rotation(90);
      while (camera.read(pixels.getBuffer()) > 0) {
        Queue.Statistics before = queue.getStatistics();
        Pipeline.process(queue, detector, second, frame, result);
        Queue.Statistics after = queue.getStatistics();
        System.out.printf(
            "waits %d allocations %d copied_bytes %d result",
            after.waits - before.waits,
            after.allocations - before.allocations,
            after.copiedBytes - before.copiedBytes);
        for (FloatBuffer values = result.getBuffer().asFloatBuffer(); values.hasRemaining(); ) {
          System.out.print(" " + values.get());
        }
        System.out.println();
      }
    }
  }

  private static Session load(String path, Device device, Queue queue) {
    try (Model model = Model.load(new File(path), new Options().onDevice(device))) {
      Session session = model.newSession(queue);
      session.prepare(new Preparation().frames());
      return session;
    }
  }
}
