package org.onnxcl.android;

import android.content.res.AssetFileDescriptor;
import android.content.res.AssetManager;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import org.onnxcl.Model;
import org.onnxcl.Options;

/** Loads models from an app's assets: mapped in place, or from a temporary file if compressed. */
public final class Assets {
  private static final int CHUNK_BYTES = 1 << 16;

  private Assets() {}

  /** External weights come from the same asset folder, unless the options supply them. */
  public static Model loadModel(AssetManager assets, String name, Options options)
      throws IOException {
    Options complete = new Options(options);
    if (options.getExternalData() == null) {
      String folder = name.substring(0, name.lastIndexOf('/') + 1);
      complete.externalData(location -> read(assets, folder + location));
    }
    try (AssetFileDescriptor asset = openUncompressed(assets, name)) {
      if (asset == null) {
        return Model.load(copy(assets, name), complete);
      }
      int fd = asset.getParcelFileDescriptor().getFd();
      return Model.loadDescriptor(fd, asset.getStartOffset(), asset.getLength(), complete);
    }
  }

  private static ByteBuffer read(AssetManager assets, String name) throws IOException {
    try (AssetFileDescriptor asset = openUncompressed(assets, name)) {
      if (asset == null) {
        return copy(assets, name);
      }
      // The stream does not own the descriptor, and the mapping outlives both.
      FileChannel apk = new FileInputStream(asset.getFileDescriptor()).getChannel();
      return apk.map(FileChannel.MapMode.READ_ONLY, asset.getStartOffset(), asset.getLength());
    }
  }

  /** Null for an asset that is compressed, or missing, which {@link #copy} then reports. */
  private static AssetFileDescriptor openUncompressed(AssetManager assets, String name)
      throws IOException {
    try {
      return assets.openFd(name);
    } catch (FileNotFoundException compressed) {
      return null;
    }
  }

  /** Direct buffers count against the Java heap too, but a mapping does not. */
  private static ByteBuffer copy(AssetManager assets, String name) throws IOException {
    // An app's temporary folder is its cache folder.
    File path = File.createTempFile("onnxcl", ".asset");
    try (RandomAccessFile file = new RandomAccessFile(path, "rw")) {
      // It lasts for as long as it is open or mapped, and a crash leaves nothing behind.
      path.delete();
      try (InputStream stream = assets.open(name)) {
        byte[] chunk = new byte[CHUNK_BYTES];
        for (int count = stream.read(chunk); count >= 0; count = stream.read(chunk)) {
          file.write(chunk, 0, count);
        }
      }
      return file.getChannel().map(FileChannel.MapMode.READ_ONLY, 0, file.length());
    }
  }
}
