package android.content.res;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;

/** Test stand-in. As in an APK, an uncompressed asset lies in the middle of a larger file. */
public record AssetManager(Path folder, boolean compressed) {
  private static final int PADDING = 4099;

  public InputStream open(String name) throws IOException {
    return Files.newInputStream(folder.resolve(name));
  }

  public AssetFileDescriptor openFd(String name) throws IOException {
    if (compressed) {
      throw new FileNotFoundException(name);
    }
    byte[] asset = Files.readAllBytes(folder.resolve(name));
    Path path = Files.createTempFile("assets", ".apk");
    RandomAccessFile apk = new RandomAccessFile(path.toFile(), "rw");
    Files.delete(path);
    apk.write(new byte[PADDING]);
    apk.write(asset);
    apk.write(new byte[PADDING]);
    return new AssetFileDescriptor(apk, PADDING, asset.length);
  }
}
