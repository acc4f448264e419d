package android.os;

import java.io.FileDescriptor;
import java.lang.reflect.Field;

/** Test stand-in. Needs --add-opens java.base/java.io=ALL-UNNAMED. */
public record ParcelFileDescriptor(FileDescriptor descriptor) {
  public int getFd() {
    try {
      Field number = FileDescriptor.class.getDeclaredField("fd");
      number.setAccessible(true);
      return number.getInt(descriptor);
    } catch (ReflectiveOperationException error) {
      throw new AssertionError(error);
    }
  }
}
