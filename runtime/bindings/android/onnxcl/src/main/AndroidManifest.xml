<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <application>
    <!-- From API 31 an app can open only the vendor libraries that it names. None is required, so
         that the app installs everywhere. Keep in step with runtime/cl/driver_libraries.h. -->
    <uses-native-library android:name="libOpenCL.so" android:required="false" />
    <uses-native-library android:name="libOpenCL-pixel.so" android:required="false" />
    <uses-native-library android:name="libOpenCL-car.so" android:required="false" />
    <uses-native-library android:name="libGLES_mali.so" android:required="false" />
    <uses-native-library android:name="libmali.so" android:required="false" />
    <uses-native-library android:name="libPVROCL.so" android:required="false" />
    <uses-native-library android:name="libvndksupport.so" android:required="false" />
  </application>
</manifest>
