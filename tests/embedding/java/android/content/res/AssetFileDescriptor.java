package android.content.res;

import android.os.ParcelFileDescriptor;
import java.io.Closeable;
import java.io.FileDescriptor;
import java.io.IOException;
import java.io.RandomAccessFile;

/** Test stand-in. */
public final class AssetFileDescriptor implements Closeable {
  private final RandomAccessFile apk;
  private final FileDescriptor descriptor;
  private final long offset;
  private final long length;

  AssetFileDescriptor(RandomAccessFile apk, long offset, long length) throws IOException {
    this.apk = apk;
    this.descriptor = apk.getFD();
    this.offset = offset;
    this.length = length;
  }

  public FileDescriptor getFileDescriptor() {
    return descriptor;
  }

  public ParcelFileDescriptor getParcelFileDescriptor() {
    return new ParcelFileDescriptor(descriptor);
  }

  public long getStartOffset() {
    return offset;
  }

  public long getLength() {
    return length;
  }

  @Override
  public void close() throws IOException {
    apk.close();
  }
}
