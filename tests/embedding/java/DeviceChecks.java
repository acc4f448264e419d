import android.graphics.Bitmap;
import android.hardware.HardwareBuffer;
import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.onnxcl.Conversion;
import org.onnxcl.DataType;
import org.onnxcl.Device;
import org.onnxcl.DeviceTensor;
import org.onnxcl.Frame;
import org.onnxcl.Model;
import org.onnxcl.OnnxclException;
import org.onnxcl.OnnxclException.Status;
import org.onnxcl.Options;
import org.onnxcl.Preparation;
import org.onnxcl.Queue;
import org.onnxcl.Session;
import org.onnxcl.Tensor;
import org.onnxcl.android.Frames;

/** Usage: DeviceChecks MODELS SCRATCH. Throws at the first check that fails. */
public final class DeviceChecks extends Checks {
  private static final Tensor ROW = Tensor.of(new float[] {1, 2, 3, 4}, 1, 4);

  public static void main(String[] arguments) {
    for (String name : List.of("", "reference")) {
      try (Device device = Device.open(new Options().device(name));
          Model model = Model.load(new File(arguments[0], "add.onnx"), new Options().onDevice(device));
          Queue queue = device.newQueue();
          Session session = model.newSession(queue)) {
        prepares(session);
        keepsTensorsOnTheDevice(model, session);
        enqueues(queue, session);
        convertsPictures(queue);
      }
    }
    try (Device device = Device.open(new Options())) {
      check(Device.list().get(device.getInfo().index).name.equals(device.getInfo().name));
      File report = new File(arguments[1], "report.json");
      device.writeReport(report, "softmax/f32", (done, total) -> done <= total);
    }
    System.out.println("passed");
  }

  private static void prepares(Session session) {
    Preparation rows = new Preparation().dim("rows", 1, 3);
    checkStatus(Status.CANCELLED, () -> session.prepare(rows.progress((done, total) -> false)));
    check(session.prepare(rows.progress(null)).sizesTried == 3);
    session.collectStatistics(true);
    session.run(ROW);
    check(session.getStatistics().graphsCompiled == 0);
    checkStatus(Status.INVALID_ARGUMENT, () -> session.prepare(new Preparation().dim("n=1")));
  }

  private static void keepsTensorsOnTheDevice(Model model, Session session) {
    try (Session other = model.newSession();
        DeviceTensor input = session.toDevice(ROW);
        DeviceTensor sum = session.runOnDevice(input).get(0)) {
      check(session.toHost(sum).toFloatArray()[3] == 44);
      check(other.run(Map.of("x", sum)).get(0).toFloatArray()[3] == 84);
      checkStatus(Status.INVALID_ARGUMENT, () -> other.enqueue(input));
    }
  }

  private static void enqueues(Queue queue, Session session) {
    DeviceTensor first = session.enqueue(ROW).get(0);
    try (DeviceTensor second = session.enqueue(Map.of("x", first)).get(0)) {
      first.close();
      Tensor result = queue.read(second);
      queue.whenDone(task -> new Thread(task).start()).join();
      check(Arrays.equals(result.toFloatArray(), new float[] {21, 42, 63, 84}));
    }
    thrown(IllegalStateException.class, () -> session.enqueue(first));
  }

  private static void convertsPictures(Queue queue) {
    byte[] rgba = {1, 2, 3, 0, 4, 5, 6, 0};
    Frame frame = Frames.of(new Bitmap(2, 1, Bitmap.Config.HARDWARE, rgba)).rotation(270);
    Conversion conversion = new Conversion(3, 2).fit(Conversion.Fit.LETTERBOX).padding(9);
    try (DeviceTensor image = queue.convert(frame, conversion.colors(Conversion.Colors.BGR))) {
      Tensor result = Tensor.allocate(DataType.FLOAT32, 1, 3, 2, 3);
      queue.read(image, result);
      queue.await();
      check(Arrays.equals(Arrays.copyOf(result.toFloatArray(), 6), new float[] {9, 6, 9, 9, 3, 9}));
    }
    check(conversion.placementOf(frame).frameX(2) == 1);
    Runnable imports = () -> queue.convert(Frames.of(new HardwareBuffer(2, 2)), conversion);
    check(thrown(OnnxclException.class, imports).getStatus() == Status.UNSUPPORTED);
  }
}
