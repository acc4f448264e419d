package android.hardware;

/** Test stand-in. */
public record HardwareBuffer(int getWidth, int getHeight) {}
