package org.onnxcl;

import java.io.File;
import java.util.ArrayList;
import java.util.List;

/**
 * An open device. Models that are loaded on it with {@link Options#onDevice} share programs, queues
 * and device tensors. What was made from it stays usable after it is closed.
 */
public final class Device implements AutoCloseable {
  final NativeHandle handle;
  private final DeviceInfo info;

  Device(long address) {
    handle = new NativeHandle(address, "device", Native::releaseDevice);
    info = new DeviceInfo(Native.deviceTexts(address), 0);
  }

  /** Throws with the status NO_DEVICE, and a list of what was tried, if there is no OpenCL. */
  public static List<DeviceInfo> list() {
    byte[][] texts = Native.listDevices();
    List<DeviceInfo> devices = new ArrayList<>();
    for (int first = 0; first < texts.length; first += DeviceInfo.TEXTS) {
      devices.add(new DeviceInfo(texts, first));
    }
    return devices;
  }

  public static Device open(Options options) {
    return new Device(Native.openDevice(options.encodeSettings(), options.newCallbacks()));
  }

  public DeviceInfo getInfo() {
    return info;
  }

  public Queue newQueue() {
    return new Queue(handle.call(Native::createQueue));
  }

  /** Zeros that the app reads and writes in place, with no copy on a phone. */
  public DeviceTensor newSharedTensor(DataType type, long... shape) {
    return new DeviceTensor(handle.call(device -> Native.createShared(device, type.number, shape)));
  }

  /**
   * Tests and times the device's kernels, which takes minutes, and writes a JSON file that holds
   * nothing personal. Only the cases whose names hold {@code filter} run, so "" runs all. {@code
   * progress} may be null.
   */
  public void writeReport(File file, String filter, Progress progress) {
    Callbacks callbacks = new Callbacks(null, null, progress);
    byte[] path = Native.encode(file.getPath());
    callbacks.during(
        () -> {
          handle.run(device -> Native.writeReport(device, path, Native.encode(filter), callbacks));
          return null;
        });
  }

  /** Safe to repeat, and to call from any thread. */
  @Override
  public void close() {
    handle.close();
  }
}
