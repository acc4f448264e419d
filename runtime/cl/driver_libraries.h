#pragma once

#include <array>

namespace onnxcl::ocl {

// The libraries that may hold an OpenCL driver, in the order in which they are tried.

inline constexpr std::array kDesktopLibraries = {"libOpenCL.so.1", "libOpenCL.so"};

// An app can open only the libraries that its manifest names, so keep the manifest in step.
inline constexpr std::array kAndroidLibraries = {
    "libOpenCL.so",    "libOpenCL-pixel.so", "libOpenCL-car.so",
    "libGLES_mali.so", "libmali.so",         "libPVROCL.so",
};

// Opens vendor libraries that an app's linker namespace hides. The manifest names it too.
inline constexpr const char* kAndroidVendorLoader = "libvndksupport.so";

// Where each of kAndroidLibraries is tried next; "$LIB" is lib or lib64. An adb shell needs these.
inline constexpr std::array kAndroidFolders = {
    "/vendor/$LIB/", "/vendor/$LIB/egl/", "/system/vendor/$LIB/", "/system/vendor/$LIB/egl/",
    "/system/$LIB/", "/system/$LIB/egl/",
};

}  // namespace onnxcl::ocl
