plugins {
    // 8.5.1 and later align native libraries in the APK for 16 KB pages.
    id("com.android.library") version "8.9.1" apply false
    id("com.android.application") version "8.9.1" apply false
}
