import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.onnxcl.DataType;
import org.onnxcl.Metadata;
import org.onnxcl.Model;
import org.onnxcl.OnnxclException;
import org.onnxcl.OnnxclException.Status;
import org.onnxcl.Options;
import org.onnxcl.Session;
import org.onnxcl.State;
import org.onnxcl.Tensor;
import org.onnxcl.android.Assets;

/** Usage: JavaApiChecks MODELS SCRATCH. Throws at the first check that fails. */
public final class JavaApiChecks extends Checks {
  private static final Tensor ROW = Tensor.of(new float[] {1, 2, 3, 4}, 1, 4);
  private static Path models;
  private static Path scratch;

  public static void main(String[] arguments) throws Exception {
    models = Path.of(arguments[0]);
    scratch = Path.of(arguments[1]);
    describesAndLogs();
    loadsFromEverySource();
    readsExternalWeights();
    usesTheCallersBuffers();
    runsOnTwoThreads();
    throwsAfterClose();
    cancelsARunWhoseSessionIsClosed();
    reportsBadInput();
    takesLimits();
    readsAPrecisionFile();
    carriesState();
    System.out.println("passed");
  }

  private static void readsAPrecisionFile() throws IOException {
    float[] values = new float[16];
    Arrays.fill(values, 256.0625f); // Rounds to 256 in float16, and its square overflows.
    Path path = scratch.resolve("squares.precision");
    Files.writeString(path, "onnxcl precision 1\nprecision fp16\nfp32 sec*\n");
    try (Model model = Model.load(file("squares.onnx"), options().precisionFile(path.toFile()));
        Session session = model.newSession()) {
      check(session.run(Tensor.of(values, 4, 4)).get(0).toFloatArray()[0] == 0x1p38f);
    }
  }

  private static void describesAndLogs() {
    List<String> log = new CopyOnWriteArrayList<>();
    Options.Logger throwing =
        (level, message) -> {
          log.add(message);
          throw new IllegalStateException("must not reach the runtime");
        };
    Model model = Model.load(file("add.onnx"), options().logger(throwing));
    check(model.getInputs().toString().equals("[x: FLOAT32 [-1, 4]]"));
    check(!model.getDeviceName().isEmpty());
    Metadata metadata = model.getMetadata();
    check(metadata.getProducerName().equals("test") && metadata.getGraphName().equals("g"));
    check(metadata.getVersion() == 7);
    check(metadata.getProperties().toString().equals("{labels=\u00e9\0b, rate=16000}"));
    checkAdds(model);
    check(!log.isEmpty());
  }

  private static void loadsFromEverySource() throws IOException {
    byte[] bytes = Files.readAllBytes(models.resolve("add.onnx"));
    checkAdds(Model.load(ByteBuffer.wrap(bytes), options()));

    int offset = 5003;
    ByteBuffer archive = ByteBuffer.allocate(offset + bytes.length + 9).position(offset).put(bytes);
    File path = Files.write(scratch.resolve("archive"), archive.array()).toFile();
    checkAdds(Model.load(path, offset, bytes.length, options()));
    checkStatus(Status.INVALID_ARGUMENT, () -> Model.load(path, offset, 1 << 20, options()));
  }

  private static void readsExternalWeights() throws IOException {
    for (boolean compressed : new boolean[] {false, true}) {
      var assets = new android.content.res.AssetManager(models, compressed);
      Model model = Assets.loadModel(assets, "external.onnx", options());
      System.gc();
      checkAdds(model);
    }
    IOException cause = new IOException("no such asset");
    Options failing =
        options()
            .externalData(
                location -> {
                  throw cause;
                });
    Runnable load = () -> Model.load(file("external.onnx"), failing);
    check(thrown(OnnxclException.class, load).getCause() == cause);
  }

  private static void usesTheCallersBuffers() {
    ByteBuffer memory = ByteBuffer.allocateDirect(20).order(ByteOrder.nativeOrder());
    memory.asFloatBuffer().put(new float[] {0, 5, 6, 7, 8});
    Tensor input = Tensor.wrap(memory.position(4), DataType.FLOAT32, 1, 4);
    Tensor output = Tensor.allocate(DataType.FLOAT32, 1, 4);
    try (Model model = Model.load(file("add.onnx"), options());
        Session session = model.newSession()) {
      session.runInto(List.of(input), List.of(output));
      check(Arrays.equals(output.toFloatArray(), new float[] {15, 26, 37, 48}));
      check(session.run(Map.of("x", input)).get(0).toFloatArray()[0] == 15);
      check(session.run(Tensor.allocate(DataType.FLOAT32, 0, 4)).get(0).getShape()[0] == 0);
      List<Tensor> misshapen = List.of(Tensor.allocate(DataType.FLOAT32, 4));
      thrown(IllegalArgumentException.class, () -> session.runInto(List.of(input), misshapen));
      thrown(IllegalArgumentException.class, () -> session.run(Map.of("y", input)));
    }
  }

  private static void runsOnTwoThreads() {
    try (Model model = Model.load(file("add.onnx"), options())) {
      CompletableFuture<Void> other = CompletableFuture.runAsync(() -> runMany(model, 1000));
      runMany(model, 0);
      other.join();
    }
  }

  private static void runMany(Model model, float base) {
    try (Session session = model.newSession()) {
      for (int i = 0; i < 50; i++) {
        Tensor input = Tensor.of(new float[] {base + i, 0, 0, 0}, 1, 4);
        check(session.run(input).get(0).toFloatArray()[0] == base + i + 10);
      }
    }
  }

  private static void throwsAfterClose() {
    Model model = Model.load(file("add.onnx"), options());
    Session session = model.newSession();
    model.close();
    model.close();
    thrown(IllegalStateException.class, model::newSession);
    check(session.run(ROW).get(0).toFloatArray()[0] == 11);
    session.close();
    session.close();
    session.cancel();
    thrown(IllegalStateException.class, () -> session.run(ROW));
  }

  private static void cancelsARunWhoseSessionIsClosed() throws InterruptedException {
    // With no cache the run has to compile, and its first message shows that it has begun.
    CompletableFuture<Void> running = new CompletableFuture<>();
    Options.Logger logger =
        (level, message) -> {
          if (level == Options.LogLevel.PROGRESS) {
            running.complete(null);
          }
        };
    try (Model model = Model.load(file("loop.onnx"), options().set("cache_dir", "").logger(logger))) {
      Session session = model.newSession();
      Runnable endless = () -> session.run(Tensor.of(new long[] {50_000_000}), ROW);
      var outcome = CompletableFuture.runAsync(() -> checkStatus(Status.CANCELLED, endless));
      CompletableFuture.anyOf(running, outcome).join();
      session.close();
      while (!outcome.isDone()) {
        session.cancel();
        Thread.sleep(10);
      }
      outcome.join();
    }
  }

  private static void reportsBadInput() {
    checkStatus(Status.INVALID_MODEL, () -> Model.load(ByteBuffer.allocate(9), options()));
    Runnable unknown = () -> Model.load(file("add.onnx"), options().set("\ud83d\ude00", ""));
    check(thrown(OnnxclException.class, unknown).getMessage().contains("\ud83d\ude00"));
    ByteBuffer bigEndian = ByteBuffer.allocateDirect(4);
    thrown(IllegalArgumentException.class, () -> Tensor.wrap(bigEndian, DataType.FLOAT32));
    thrown(IllegalArgumentException.class, () -> Tensor.of(new float[3], 2, 2));
    try (Model model = Model.load(file("add.onnx"), options());
        Session session = model.newSession()) {
      checkStatus(Status.INVALID_ARGUMENT, () -> session.run(Tensor.of(new int[4], 1, 4)));
      checkStatus(Status.INVALID_ARGUMENT, () -> session.run());
    }
  }

  private static void takesLimits() {
    Model.load(file("add.onnx"), options().set("max_rank", "2").set("max_nesting", "1")).close();
    Runnable run =
        () -> {
          try (Model model = Model.load(file("add.onnx"), options().set("max_rank", "1"));
              Session session = model.newSession()) {
            session.run(ROW);
          }
        };
    check(thrown(OnnxclException.class, run).getMessage().contains("limit of 1"));
  }

  private static void carriesState() {
    Options options = options().lastPosition("logits").topK(1);
    try (Model model = Model.load(file("cache.onnx"), options);
        Session session = model.newSession();
        State state = model.newState()) {
      check(state.getPairs().equals(Map.of("past", "present")));
      session.run(state, Tensor.of(new float[] {1, 0, 0, 5}, 1, 2, 2));
      Tensor next = Tensor.of(new float[] {2, 0}, 1, 1, 2);
      try (State copy = state.copy()) {
        state.truncate(1);
        List<Tensor> best = session.run(state, Map.of("x", next));
        check(best.get(0).toFloatArray()[0] == 3 && best.get(1).toLongArray()[0] == 0);
        check(session.run(copy, next).get(0).toFloatArray()[0] == 5);
        check(state.getLength() == 2 && copy.getLength() == 3);
      }
      checkStatus(Status.INVALID_ARGUMENT, () -> session.run(state, ROW));
      check(state.getLength() == 2);
      state.reset();
      check(state.getLength() == 0);
    }
  }

  private static File file(String name) {
    return models.resolve(name).toFile();
  }

  private static Options options() {
    return new Options().cacheDir(scratch.resolve("cache").toFile());
  }

  private static void checkAdds(Model model) {
    try (model;
        Session session = model.newSession()) {
      check(Arrays.equals(session.run(ROW).get(0).toFloatArray(), new float[] {11, 22, 33, 44}));
    }
  }
}
