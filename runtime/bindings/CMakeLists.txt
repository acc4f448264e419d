# libonnxcl.so: the C API, with the whole runtime and its dependencies hidden inside.
file(GLOB sources CONFIGURE_DEPENDS c/*.cc)
add_library(onnxcl SHARED ${sources})
add_library(onnxcl::onnxcl ALIAS onnxcl)
onnxcl_configure_target(onnxcl)
target_link_libraries(onnxcl PRIVATE onnxcl_api onnxcl_selftest)
target_include_directories(onnxcl PRIVATE c/include)
set_source_files_properties(c/status.cc PROPERTIES
  COMPILE_DEFINITIONS ONNXCL_VERSION="${PROJECT_VERSION}")

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(onnxcl PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" OR ANDROID)
  # Android devices may have 16 KB pages.
  target_link_options(onnxcl PRIVATE LINKER:-z,max-page-size=16384)
endif()

set_target_properties(onnxcl PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${exports}
  # Users see only the public headers, and need no C++20.
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>
  INTERFACE_COMPILE_FEATURES "")
if(NOT CMAKE_LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(onnxcl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# The JNI layer needs only jni.h, which is the same for every 64-bit Linux.
if(NOT ANDROID)
  file(GLOB jdks /usr/lib/jvm/*)
  find_path(ONNXCL_JNI_INCLUDE jni.h PATHS ENV JAVA_HOME ${jdks}
    PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH)
endif()
if(ONNXCL_JNI_INCLUDE)
  target_include_directories(onnxcl SYSTEM PRIVATE ${ONNXCL_JNI_INCLUDE} ${ONNXCL_JNI_INCLUDE}/linux)
endif()
if(ANDROID OR ONNXCL_JNI_INCLUDE)
  file(GLOB jni_sources CONFIGURE_DEPENDS jni/*.cc)
  target_sources(onnxcl PRIVATE ${jni_sources})
else()
  message(STATUS "No JDK: libonnxcl.so will lack the JNI layer")
endif()

if(ANDROID AND ONNXCL_PREFAB_DIR)
  add_custom_command(TARGET onnxcl POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:onnxcl> -DOUTPUT=${ONNXCL_PREFAB_DIR}
            -DVERSION=${PROJECT_VERSION} -DABI=${ANDROID_ABI} -DAPI=${ANDROID_PLATFORM_LEVEL}
            -DNDK=${ANDROID_NDK_MAJOR} -DSTRIP=${CMAKE_STRIP}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/android/prefab.cmake)
endif()

add_subdirectory(onnxruntime)
