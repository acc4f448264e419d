package android.os;

/** Test stand-in. */
public final class Bundle {}
