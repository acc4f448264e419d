import org.onnxcl.OnnxclException;

/** The assertions of the programs beside it. */
abstract class Checks {
  static void checkStatus(OnnxclException.Status status, Runnable action) {
    check(thrown(OnnxclException.class, action).getStatus() == status);
  }

  static <T extends RuntimeException> T thrown(Class<T> type, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException error) {
      return type.cast(error);
    }
    throw new AssertionError("expected " + type);
  }

  static void check(boolean condition) {
    if (!condition) {
      throw new AssertionError();
    }
  }
}
